package web

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// CheckHost refuses a request whose Host is not localhost, the address that it reached, or one of the allowed.
// That stops a web page whose own name has been pointed at this machine. Ports are ignored.
func CheckHost(r *http.Request, allowed []string) error {
	if r.Host == "" || isKnown(r, r.Host, allowed) { // HTTP/1.0 needs no Host, and no browser leaves it out
		return nil
	}
	return fmt.Errorf("the host %.80q is not allowed: give it to --allow-host", hostname(r.Host))
}

// CheckOrigin refuses a request from a web page whose host [CheckHost] would refuse, or that hides it.
func CheckOrigin(r *http.Request, allowed []string) error {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return nil
	}
	if u, err := url.Parse(origin); err == nil && u.Host != "" && isKnown(r, u.Host, allowed) {
		return nil
	}
	return fmt.Errorf("the origin %.80q is not allowed: its host must be given to --allow-host", origin)
}

// Guard answers 403 to the requests that [CheckHost] or [CheckOrigin] refuses, and passes the others to h.
func Guard(h http.Handler, allowed []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := CheckHost(r, allowed)
		if err == nil {
			err = CheckOrigin(r, allowed)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		h.ServeHTTP(w, r)
	})
}

// ParseHost checks a name or an address that is to be allowed.
func ParseHost(text string) (string, error) {
	if hostname(text) == "" || strings.ContainsAny(text, "/*@, ") {
		return "", errors.New("expected one host's name or address, such as models.example.com")
	}
	return text, nil
}

func isKnown(r *http.Request, host string, allowed []string) bool {
	name := hostname(host)
	if name == "localhost" || slices.ContainsFunc(allowed, func(a string) bool { return hostname(a) == name }) {
		return true
	}
	ip, err := netip.ParseAddr(name)
	if err != nil {
		return false
	}
	own, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ip.IsLoopback() || ip.IsUnspecified() || ok && own.AddrPort().Addr().Unmap() == ip
}

// hostname returns a host in lower case, without any port, brackets or final dot.
func hostname(host string) string {
	if _, err := netip.ParseAddr(host); err != nil { // the end of a bare IPv6 address is no port
		host = (&url.URL{Host: host}).Hostname()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
