package remote

import (
	"net/http"
	"regexp"
	"strings"
)

// These match the parts of a URL that may be secret, in any text that holds URLs, well-formed or not.
var (
	userInfo = regexp.MustCompile(`://[^/\s]*@`)
	query    = regexp.MustCompile(`(://[^?\s]*)\?[^\s'"]*`)

	// A password with a slash, as AWS's secret keys have, makes no valid URL. It is told from a port by its first part.
	rawUserInfo = regexp.MustCompile(`://[\w.+%-]*:(/|\d*[^\d\s/:?#{'"])[^\s@]*@`)
)

// Redact returns s without the user, password and query of any URL in it.
func Redact(s string) string {
	if !strings.ContainsAny(s, "@?") {
		return s
	}
	s = rawUserInfo.ReplaceAllString(WithoutPassword(s), "://")
	return query.ReplaceAllString(s, "$1")
}

// secretHeaders hold credentials.
var secretHeaders = []string{"Authorization", "X-Amz-Security-Token"}

// withoutSecrets returns a server's text without whatever it repeats of the secrets in a request, or in those that
// were redirected to it.
func withoutSecrets(text string, request *http.Request) string {
	const shortest = 3 // anything shorter is no secret, and would be found in ordinary words
	text = Redact(text)
	for request != nil {
		for _, secret := range secretsOf(request) {
			if len(secret) >= shortest {
				text = strings.ReplaceAll(text, secret, "…")
			}
		}
		if request.Response == nil {
			break
		}
		request = request.Response.Request
	}
	return text
}

func secretsOf(request *http.Request) []string {
	_, password, _ := request.BasicAuth()
	secrets := []string{request.URL.RawQuery, password}
	for _, values := range request.URL.Query() {
		secrets = append(secrets, values...)
	}
	for _, name := range secretHeaders {
		value := request.Header.Get(name)
		value = strings.TrimPrefix(value, "AWS4-HMAC-SHA256 Credential=")
		value = strings.TrimPrefix(strings.TrimPrefix(value, "Bearer "), "Basic ")
		accessKey, _, _ := strings.Cut(value, "/")
		secrets = append(secrets, value, accessKey)
	}
	return secrets
}
