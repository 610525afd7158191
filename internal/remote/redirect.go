package remote

import (
	"fmt"
	"net/http"
)

const maxRedirects = 10

// A redirectPolicy is an http.Client's CheckRedirect.
type redirectPolicy func(next *http.Request, earlier []*http.Request) error

// followWithoutSecrets follows any redirect, and keeps credentials from all but the first host.
// Package http itself would pass a token on to a subdomain or to another port, and a signed query in Referer.
func followWithoutSecrets(next *http.Request, earlier []*http.Request) error {
	if len(earlier) >= maxRedirects {
		return permanentError{fmt.Errorf("stopped after %d redirects", maxRedirects)}
	}
	next.Header.Del("Referer")
	if leavesHost(next, earlier) {
		for _, name := range secretHeaders {
			next.Header.Del(name)
		}
	}
	return nil
}

// stayOnHost follows only the redirects within the first host.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if leavesHost(next, earlier) {
		return http.ErrUseLastResponse
	}
	return followWithoutSecrets(next, earlier)
}

func leavesHost(next *http.Request, earlier []*http.Request) bool {
	first := earlier[0].URL
	return next.URL.Scheme != first.Scheme || next.URL.Host != first.Host
}
