package serve

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// authorize reports whether a request may be served: either no token is set, or the request bears it.
// Otherwise it answers 401.
func (s *shared) authorize(w http.ResponseWriter, r *http.Request) bool {
	if s.Token == "" {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && sameToken(strings.TrimSpace(token), s.Token) {
		return true
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	writeError(w, statusf(http.StatusUnauthorized, `expected the server's token, as "Authorization: Bearer TOKEN"`))
	return false
}

// requireToken wraps a handler so that only authorized requests reach it.
func (s *shared) requireToken(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.authorize(w, r) {
			handle(w, r)
		}
	}
}

// sameToken compares digests, so that its time reveals neither how much of a guess is right nor whether its length is.
func sameToken(given, want string) bool {
	var buf [256]byte // so that a token of any usual length is hashed without allocating
	givenSum := sha256.Sum256(append(buf[:0], given...))
	wantSum := sha256.Sum256(append(buf[:0], want...))
	return subtle.ConstantTimeCompare(givenSum[:], wantSum[:]) == 1
}
