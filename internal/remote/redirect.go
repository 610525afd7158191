package remote

import (
	"fmt"
	"net/http"
)

const maxRedirects = 10

// A redirectPolicy is an http.Client's CheckRedirect.
type redirectPolicy func(next *http.Request, earlier []*http.Request) error

// followWithoutToken follows any redirect, and keeps the token from all but the first host.
// Package http itself would pass it on to a subdomain, or to another port.
func followWithoutToken(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	if leavesHost(next, earlier) {
		next.Header.Del("Authorization")
	}
	return nil
}

// stayOnHost follows only the redirects within the first host.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if leavesHost(next, earlier) {
		return http.ErrUseLastResponse
	}
	return followWithoutToken(next, earlier)
}

func leavesHost(next *http.Request, earlier []*http.Request) bool {
	first := earlier[0].URL
	return next.URL.Scheme != first.Scheme || next.URL.Host != first.Host
}
