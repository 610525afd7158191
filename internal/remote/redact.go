package remote

import (
	"regexp"
	"strings"
)

// These find what may be secret in any text that holds URLs, well-formed or not.
var (
	userInfo = regexp.MustCompile(`://[^/\s]*@`)
	query    = regexp.MustCompile(`(://[^?\s]*)\?[^\s'"]*`)
)

// Redact returns s without the user, password and query of any URL in it.
func Redact(s string) string {
	if !strings.ContainsAny(s, "@?") {
		return s
	}
	return query.ReplaceAllString(userInfo.ReplaceAllString(s, "://"), "$1")
}
