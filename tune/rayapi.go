package tune

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A rayAPI is a client of Ray's Jobs API.
type rayAPI struct {
	outage
	address, token string
}

func newRayAPI(c Ray, notice func(string)) (*rayAPI, error) {
	address := cmp.Or(c.Address, os.Getenv("RAY_ADDRESS"))
	if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("expected RAY_ADDRESS to be that of Ray's dashboard, such as http://head:8265, found %q", address)
	}
	token, path := cmp.Or(c.Token, os.Getenv("RAY_AUTH_TOKEN")), os.Getenv("RAY_AUTH_TOKEN_PATH")
	if home, err := os.UserHomeDir(); err == nil && path == "" && strings.EqualFold(os.Getenv("RAY_AUTH_MODE"), "token") {
		path = filepath.Join(home, ".ray", "auth_token")
	}
	if token == "" && path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading Ray's token: %w", err)
		}
		token = string(text)
	}
	return &rayAPI{outage{cluster: "Ray", notice: notice}, strings.TrimRight(address, "/"), strings.TrimSpace(token)}, nil
}

// notFound is Ray's reply about a job or a package that it does not have.
type notFound struct{ error }

func isNotFound(err error) bool {
	f, _ := errors.AsType[fatal](err)
	return errors.As(f.error, new(notFound))
}

// call is like try, but outlasts an outage.
func (a *rayAPI) call(ctx context.Context, method, path string, in, out any) error {
	return a.retry(ctx, func() error { return a.try(ctx, method, path, in, out) })
}

// try sends in, as JSON unless it is bytes, and decodes the reply into out. Either may be nil. Its error is passing or fatal.
func (a *rayAPI) try(ctx context.Context, method, path string, in, out any) (err error) {
	body, raw := in.([]byte)
	if !raw && in != nil {
		if body, err = json.Marshal(in); err != nil {
			return fatal{err}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience/4+time.Duration(len(body)>>17)*time.Second) // a slow link sends 128 KiB/s
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.address+path, bytes.NewReader(body))
	if err != nil {
		return fatal{err}
	}
	if !raw {
		request.Header.Set("Content-Type", "application/json")
	}
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return passing{err}
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(reply.Body); err != nil {
		return passing{err}
	}
	if reply.StatusCode == http.StatusOK {
		if out != nil && json.Unmarshal(body, out) != nil {
			return passing{fmt.Errorf("expected JSON from %s, found %q", request.URL.Redacted(), brief(string(body)))}
		}
		return nil
	}
	err = fmt.Errorf("%s %s: %s: %s", method, request.URL.Redacted(), reply.Status, brief(string(body)))
	switch code := reply.StatusCode; {
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return passing{err}
	case code == http.StatusNotFound:
		return fatal{notFound{err}}
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fatal{fmt.Errorf("%w; set RAY_AUTH_TOKEN to the cluster's token", err)}
	}
	return fatal{err}
}

// brief returns the end of a message, which is where a Python traceback has its point.
func brief(message string) string {
	message = strings.Join(strings.Fields(message), " ")
	return strings.ToValidUTF8(message[max(len(message)-lastWidth, 0):], "")
}

const maxPackage = 100 << 20

// A rayPackage is a folder as it was when the search began, so that all trials run the same code.
type rayPackage struct {
	mu   sync.Mutex // one trial uploads it while the others wait
	name string
	zip  []byte
}

// packFolder leaves out the search's own folder, and follows links to files but not to folders.
func packFolder(dir, search string) (*rayPackage, error) {
	var packed bytes.Buffer
	w, folder, left := zip.NewWriter(&packed), os.DirFS(dir), int64(maxPackage)
	own, _ := os.Stat(search)
	err := fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := fs.Stat(folder, path)
		switch {
		case errors.Is(err, fs.ErrNotExist): // a broken link
			return nil
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "__pycache__" || os.SameFile(info, own)):
			return fs.SkipDir
		case !info.Mode().IsRegular():
			return nil
		}
		if left -= info.Size(); left < 0 {
			return fmt.Errorf("it passes the limit of %d MiB at %s", maxPackage>>20, path)
		}
		content, err := fs.ReadFile(folder, path)
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: path, Method: zip.Deflate} // with no time, so that the same files get the same name
		header.SetMode(info.Mode())
		file, err := w.CreateHeader(header)
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	})
	if err = cmp.Or(err, w.Close()); err != nil {
		return nil, fmt.Errorf("packing the folder %s for Ray: %w", dir, err)
	}
	return &rayPackage{name: fmt.Sprintf("_ray_pkg_%.16x.zip", sha256.Sum256(packed.Bytes())), zip: packed.Bytes()}, nil
}

// send uploads the package if Ray lacks it, and returns its URI. Each job asks, since Ray drops one that lies unused.
func (p *rayPackage) send(ctx context.Context, api *rayAPI) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	path := "/api/packages/gcs/" + p.name
	err := api.call(ctx, "GET", path, nil, nil)
	if isNotFound(err) {
		err = api.call(ctx, "PUT", path, p.zip, nil)
	}
	return "gcs://" + p.name, err
}
