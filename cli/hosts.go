package cli

import (
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/web"
)

// listFlag adds a flag that may be repeated, and appends each value to p.
func listFlag(cmd *cobra.Command, p *[]string, name, kind, usage string, parse func(string) (string, error)) {
	addFlag(cmd, new(string), name, kind, usage, func(text string) (string, error) {
		value, err := parse(text)
		if err == nil {
			*p = append(*p, value)
		}
		return value, err
	})
}

// allowHostFlag adds --allow-host.
func allowHostFlag(cmd *cobra.Command, p *[]string) {
	listFlag(cmd, p, "allow-host", "HOST",
		"a name to answer to, besides localhost and this address; repeat it for more. Others get 403", web.ParseHost)
}

// withOwnName adds the host of --addr to those of --allow-host.
func withOwnName(hosts []string, addr string) []string {
	if host, _, _ := net.SplitHostPort(addr); host != "" {
		return append(hosts, host)
	}
	return hosts
}

// parseOrigin returns an origin as browsers send it, with no final slash and no port that is the scheme's own.
func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	origin := strings.ToLower(strings.TrimSuffix(text, "/"))
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.ContainsAny(u.Host, "*,") {
		return "", errors.New("expected one origin, such as http://localhost:5173, or *")
	}
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	return strings.TrimSuffix(origin, defaultPorts[u.Scheme]), nil
}
