package remote

import (
	"regexp"
	"strings"
)

// These match the parts of a URL that may be secret, in any text that holds URLs, well-formed or not.
var (
	userInfo = regexp.MustCompile(`://[^/\s]*@`)
	query    = regexp.MustCompile(`(://[^?\s]*)\?[^\s'"]*`)
)

// Redact returns s without the user, password and query of any URL in it.
func Redact(s string) string {
	if !strings.ContainsAny(s, "@?") {
		return s
	}
	s = userInfo.ReplaceAllString(s, "://")
	return query.ReplaceAllString(s, "$1")
}
