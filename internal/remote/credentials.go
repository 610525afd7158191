package remote

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
)

var errCredentials = errors.New(
	"GAGGLE_CREDENTIALS must be HOST=TOKEN or https://USER:PASSWORD@HOST, or several of those between commas")

// authorize gives a request the credentials of its own host, unless its URL has some.
//
// Each entry of GAGGLE_CREDENTIALS names its host, so that it cannot reach another server that an index names.
// A host means HTTPS, unless it begins with "http://".
func (c Client) authorize(request *http.Request) error {
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
		return nil
	}
	if request.URL.User != nil || services[request.URL.Scheme] != nil {
		return nil
	}
	for entry := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv("GAGGLE_CREDENTIALS"), ",", " ")) {
		host, token, err := parseCredential(entry)
		switch {
		case err != nil:
			return err
		case originOf(host) != originOf(request.URL):
		case token != "":
			request.Header.Set("Authorization", "Bearer "+token)
		default:
			password, _ := host.User.Password()
			request.SetBasicAuth(host.User.Username(), password)
		}
	}
	return nil
}

// parseCredential returns an entry's host, and its token unless the host's URL has a user.
func parseCredential(entry string) (host *url.URL, token string, err error) {
	if !IsURL(entry) {
		entry = "https://" + entry
	}
	if u, err := url.Parse(entry); err == nil && u.User != nil {
		return u, "", nil
	}
	address, token, _ := strings.Cut(entry, "=")
	host, err = url.Parse(address)
	if err != nil || strings.Trim(token, "=") == "" {
		return nil, "", errCredentials
	}
	return host, token, nil
}
