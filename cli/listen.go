package cli

// This file has what the commands that listen for HTTP share.

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

// defaultAddr is where a server listens unless --addr says otherwise.
const defaultAddr = "127.0.0.1:8000"

// addrFlag adds --addr, with its default.
func addrFlag(cmd *cobra.Command, p *string) {
	*p = defaultAddr
	addFlag(cmd, p, "addr", "HOST:PORT", "where to listen; port 0 picks a free one", parseListenAddr)
}

// parseListenAddr accepts HOST:PORT, or a bare port number, which means that port on loopback.
func parseListenAddr(text string) (string, error) {
	if _, err := parseInt(text, 0, 65535); err == nil {
		return net.JoinHostPort("127.0.0.1", text), nil
	}
	if _, _, err := net.SplitHostPort(text); err != nil {
		return "", errors.New("expected HOST:PORT, such as " + defaultAddr)
	}
	return text, nil
}

// listen listens on a TCP address. If the port is taken, its error says what to do.
func listen(addr string) (net.Listener, error) {
	l, err := net.Listen("tcp", addr)
	if cause, ok := errors.AsType[*os.SyscallError](err); ok && errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: %w; choose another port with --addr", addr, cause.Err)
	}
	return l, err
}

// urlOf returns the URL of a listener that speaks plain HTTP.
func urlOf(l net.Listener) string { return "http://" + l.Addr().String() }

// readTokenFile returns the token in a --token-file.
func readTokenFile(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	token := strings.Trim(string(text), "\ufeff \t\r\n") // an editor may add a byte order mark or a newline
	if token == "" || strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s must hold a token, on one line", path)
	}
	return token, nil
}
