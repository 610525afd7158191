package objectstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// gcs is the [remote.Service] of Google Cloud Storage.
type gcs struct {
	tokens cached[oauth2.TokenSource] // nil for anonymous requests
}

const readScope = "https://www.googleapis.com/auth/devstorage.read_only"

// Send implements [remote.Service]. A request with a query is for a listing.
func (g *gcs) Send(client *http.Client, request *http.Request) (*http.Response, error) {
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	host := cmp.Or(emulator, "https://storage.googleapis.com")
	if !remote.IsURL(host) {
		host = "http://" + host
	}
	u, err := url.Parse(host)
	if err != nil {
		return nil, remote.Permanent(errors.New("STORAGE_EMULATOR_HOST is not a valid host"))
	}
	bucket := request.URL.Host
	u.Path = "/" + bucket + request.URL.Path
	if request.URL.RawQuery != "" {
		u.Path = "/storage/v1/b/" + bucket + "/o"
		u.RawQuery = request.URL.RawQuery
	}
	request.URL = u

	if emulator == "" {
		if err := g.authorize(request); err != nil {
			return nil, err
		}
	}
	return client.Do(request)
}

func (g *gcs) authorize(request *http.Request) error {
	tokens, err := g.tokens.get("GOOGLE_", loadGoogleTokens)
	if err != nil {
		return remote.Permanent(err)
	}
	if tokens == nil {
		return nil
	}
	token, err := await(request.Context(), tokens.Token)
	if err == nil {
		token.SetAuthHeader(request)
		return nil
	}
	reply, answered := errors.AsType[*oauth2.RetrieveError](err) // whose text is a whole page
	if !answered {
		return credentialError{"Google Cloud", err}
	}
	status := strings.TrimSpace(reply.Response.Status + " " + reply.ErrorCode)
	err = credentialError{"Google Cloud", errors.New("the server answered " + status)}
	if code := reply.Response.StatusCode; code < 500 && code != http.StatusTooManyRequests {
		return remote.Permanent(err)
	}
	return err
}

// loadGoogleTokens returns the source of the user's access tokens, or nil.
// The library's own search is not used, since it ends by asking for a metadata server.
func loadGoogleTokens() (oauth2.TokenSource, error) {
	if token := cmp.Or(os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN"), os.Getenv("CLOUDSDK_AUTH_ACCESS_TOKEN")); token != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: strings.TrimSpace(token)}), nil
	}
	named := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS")
	path := cmp.Or(named, filepath.Join(gcloudDir(), "application_default_credentials.json"))
	text, err := os.ReadFile(path)
	switch none := named == "" && errors.Is(err, fs.ErrNotExist); {
	case none && wantsInstanceCredentials():
		return google.ComputeTokenSource("", readScope), nil
	case none:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the credentials for Google Cloud: %w", err)
	}

	var file struct{ Type google.CredentialsType }
	if json.Unmarshal(text, &file) != nil {
		return nil, fmt.Errorf("%s is not a file of credentials for Google Cloud", path)
	}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, credentialClient())
	found, err := google.CredentialsFromJSONWithType(ctx, text, file.Type, readScope)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found.TokenSource, nil
}

// gcloudDir returns the folder in which `gcloud auth application-default login` leaves its file.
func gcloudDir() string {
	home, _ := os.UserHomeDir() // without one there is no usual file
	usual := filepath.Join(home, ".config", "gcloud")
	if runtime.GOOS == "windows" {
		usual = filepath.Join(os.Getenv("APPDATA"), "gcloud")
	}
	return cmp.Or(os.Getenv("CLOUDSDK_CONFIG"), usual)
}

// Page implements [remote.Service].
func (*gcs) Page(ctx context.Context, c remote.Client, folder *url.URL, token string) ([]remote.Object, string, error) {
	prefix := strings.TrimPrefix(folder.Path, "/")
	query := url.Values{"prefix": {prefix}}
	if token != "" {
		query.Set("pageToken", token)
	}
	body, _, err := c.Ask(ctx, "gs://"+folder.Host, query)
	if err != nil {
		return nil, "", err
	}

	var page struct {
		NextPageToken string
		Items         []struct {
			Name, Generation, MD5Hash string
			Size                      json.Number // Google sends it in quotes
		}
	}
	if err := json.Unmarshal(body, &page); err != nil {
		return nil, "", fmt.Errorf("the reply is not a listing of Google Cloud Storage: %w", err)
	}
	var objects []remote.Object
	for _, item := range page.Items {
		size, err := item.Size.Int64()
		if err != nil {
			return nil, "", fmt.Errorf("the listing has no size for %q", item.Name)
		}
		if name, inside := strings.CutPrefix(item.Name, prefix); inside {
			objects = append(objects, remote.Object{Name: name, Size: size, Tag: cmp.Or(item.MD5Hash, item.Generation)})
		}
	}
	return objects, page.NextPageToken, nil
}
