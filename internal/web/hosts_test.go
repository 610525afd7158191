package web

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestGuard(t *testing.T) {
	own := &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 8000}
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, own)
	guard := Guard(http.NotFoundHandler(), []string{"Models.example:443", "2001:db8::1"})
	passes := func(host, origin string) bool {
		r, w := httptest.NewRequestWithContext(ctx, "GET", "/", nil), httptest.NewRecorder()
		r.Host = host
		r.Header.Set("Origin", origin)
		guard.ServeHTTP(w, r)
		return w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), "--allow-host")
	}

	for host, want := range map[string]bool{
		"localhost": true, "LOCALHOST:9000": true, "127.0.0.1:8000": true, "[::1]:8000": true, "192.0.2.7:8000": true,
		"models.example": true, "models.example.:80": true, "[2001:db8::1]:80": true,
		"other.example": false, "localhost.other.example": false, "127.0.0.1.other.example": false,
		"sub.models.example": false, "192.0.2.8": false,
	} {
		asHost, asOrigin := passes(host, ""), passes("localhost", "http://"+host)
		if asHost != want || asOrigin != want {
			t.Errorf("%s passes as a host: %v, and as an origin: %v; want %v", host, asHost, asOrigin, want)
		}
	}
	if passes("localhost", "null") {
		t.Error("the origin null passes")
	}
}
