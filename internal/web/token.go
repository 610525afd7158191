package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Authorized reports whether a request has "Authorization: Bearer TOKEN", or the token is empty.
func Authorized(r *http.Request, token string) bool {
	if token == "" {
		return true
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && sameToken(strings.TrimSpace(given), token)
}

// sameToken compares digests, so that its time reveals neither how much of a guess is right nor whether its length is.
func sameToken(given, want string) bool {
	var buf [256]byte // so that a token of any usual length is hashed without allocating
	givenSum := sha256.Sum256(append(buf[:0], given...))
	wantSum := sha256.Sum256(append(buf[:0], want...))
	return subtle.ConstantTimeCompare(givenSum[:], wantSum[:]) == 1
}
