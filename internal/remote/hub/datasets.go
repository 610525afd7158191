package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// Datasets is the [remote.Service] of hf://datasets/OWNER/NAME[@REVISION]/PATH.
type Datasets struct{}

// IsModel reports whether an address is that of a model's repository, which [Open] takes.
func IsModel(address string) bool {
	return strings.HasPrefix(address, Scheme) && !strings.HasPrefix(address, Scheme+"datasets/")
}

// datasetPath splits what follows hf://datasets. As in the Python client, a revision's slashes are escaped, but for
// those of the Hub's own references.
var datasetPath = regexp.MustCompile(`^/(\w[\w.-]*/\w[\w.-]*)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?$`)

// A place is a file or a folder in a dataset's repository.
type place struct{ repo, revision, path string }

func placeOf(u *url.URL) (place, error) {
	parts := datasetPath.FindStringSubmatch(u.Path)
	if u.Host != "datasets" || parts == nil {
		return place{}, errors.New("expected hf://datasets/OWNER/NAME, then any @REVISION, then any /PATH")
	}
	revision := strings.ReplaceAll(cmp.Or(parts[2], "main"), "%2F", "/")
	if revision == "~parquet" {
		revision = "refs/convert/parquet"
	}
	return place{repo: parts[1], revision: revision, path: parts[3]}, nil
}

// Send implements [remote.Service]. A request with a query is for a listing.
func (Datasets) Send(client *http.Client, request *http.Request) (*http.Response, error) {
	p, err := placeOf(request.URL)
	if err != nil {
		return nil, remote.Permanent(err)
	}
	s, err := readSettings()
	if err != nil {
		return nil, remote.Permanent(err)
	}
	if s.offline {
		return nil, remote.Permanent(errors.New("HF_HUB_OFFLINE is set"))
	}

	within := url.PathEscape(p.revision) + strings.TrimSuffix((&url.URL{Path: "/" + p.path}).EscapedPath(), "/")
	address := s.endpoint + "/datasets/" + p.repo + "/resolve/" + within
	if query := request.URL.RawQuery; query != "" {
		address = s.endpoint + "/api/datasets/" + p.repo + "/tree/" + within + "?" + query
	}
	request.URL, err = url.Parse(address)
	if err != nil {
		return nil, remote.Permanent(errors.New("HF_ENDPOINT is not a valid URL"))
	}
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}

	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if err := s.explain(response.StatusCode, response.Header, p.revision); err != nil {
		response.Body.Close()
		return nil, remote.Permanent(err)
	}
	return response, nil
}

// nextPage finds the query of the next page in a Link header. The rest of that URL is not used, so that the token goes
// to no host that a reply names.
var nextPage = regexp.MustCompile(`<[^>?]*\?([^>]*)>\s*;\s*rel="?next"?`)

// Page implements [remote.Service].
func (Datasets) Page(ctx context.Context, c remote.Client, folder *url.URL,
	token string) ([]remote.Object, string, error) {
	p, err := placeOf(folder)
	if err != nil {
		return nil, "", err
	}
	query, _ := url.ParseQuery(token) // what cannot be parsed is left out
	query.Set("recursive", "true")
	body, header, err := c.Ask(ctx, Scheme+folder.Host+folder.Path, query)
	if errors.Is(err, fs.ErrNotExist) && token == "" {
		return nil, "", nil
	}
	if err != nil {
		return nil, "", err
	}

	var entries []struct {
		Type, Path, OID string
		Size            int64
	}
	if err := json.Unmarshal(body, &entries); err != nil {
		return nil, "", fmt.Errorf("the reply is not a listing of the Hub: %w", err)
	}
	var objects []remote.Object
	for _, e := range entries {
		if name, inside := strings.CutPrefix(e.Path, p.path); inside && e.Type == "file" {
			objects = append(objects, remote.Object{Name: name, Size: e.Size, Tag: e.OID})
		}
	}
	if next := nextPage.FindStringSubmatch(header.Get("Link")); next != nil {
		return objects, next[1], nil
	}
	return objects, "", nil
}
