package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Service is an object store's side of a [Client]: where its objects are, who is asking, and how it lists them.
// Waiting, retrying and resuming are the Client's.
type Service interface {
	// Send addresses a request, whose URL has the service's scheme, to the service's server. It adds the user's
	// credentials, and sends it with client.
	Send(client *http.Client, request *http.Request) (*http.Response, error)
	// Page lists some of the objects in and below a folder, whose path ends in a slash. The first page's token is
	// empty, and so is the token that follows the last.
	Page(ctx context.Context, c Client, folder *url.URL, token string) (objects []Object, next string, err error)
}

var services = map[string]Service{}

// Register makes every Client read a scheme through a service. Only init functions may call it.
func Register(scheme string, s Service) { services[scheme] = s }

// CanList reports whether an address is in an object store, whose folders can be listed.
func CanList(address string) bool { return services[scheme(address)] != nil }

// An Object is a file in an object store.
type Object struct {
	Name string // within the folder that was listed, with forward slashes
	Size int64
	Tag  string // changes with the content; it need not be the version that Stat returns
}

// Limits on a listing.
const (
	MaxObjects   = 1 << 22
	maxPages     = 1 << 16
	maxPageBytes = 64 << 20
)

// List returns the files in and below a folder of an object store, in order of name. A folder that does not exist has
// none. Names that could not be paths, such as those that mark folders, are left out.
func (c Client) List(ctx context.Context, folder string) ([]Object, error) {
	u, err := parse(strings.TrimSuffix(folder, "/") + "/")
	if err != nil {
		return nil, err
	}
	service := services[u.Scheme]
	if service == nil {
		return nil, fmt.Errorf("%s has no way to list a folder", u.Scheme)
	}

	var all []Object
	token := ""
	for range maxPages {
		objects, next, err := service.Page(ctx, c, u, token)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(objects, func(o Object) bool { return !fs.ValidPath(o.Name) })...)
		if next == "" {
			slices.SortFunc(all, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
			return all, nil
		}
		if next == token || len(all) > MaxObjects {
			break
		}
		token = next
	}
	return nil, fmt.Errorf("its listing does not end within the limit of %d files", MaxObjects)
}

// Ask returns a service's whole reply to a query about an address, such as a page of a listing.
func (c Client) Ask(ctx context.Context, address string, query url.Values) ([]byte, http.Header, error) {
	call := c.newCall(ctx, address)
	call.query = query
	return call.get(maxPageBytes, "")
}

// Get returns a file of up to limit bytes, and its ETag. It is for small files that may change at any time: a broken
// transfer starts again, and no cache on the way may answer without asking.
func (c Client) Get(ctx context.Context, address string, limit int64) (content []byte, etag string, err error) {
	return c.GetIfChanged(ctx, address, limit, "")
}

// ErrUnchanged means that a file still has the ETag that GetIfChanged was given.
var ErrUnchanged = errors.New("it has not changed")

// GetIfChanged is like Get, for a caller that has the file already, unless etag is empty.
func (c Client) GetIfChanged(ctx context.Context, address string, limit int64, etag string) ([]byte, string, error) {
	call := c.newCall(ctx, address)
	content, header, err := call.get(limit, etag)
	if status, ok := errors.AsType[*StatusError](err); ok && etag != "" && status.Code == http.StatusNotModified {
		return nil, etag, ErrUnchanged
	}
	return content, header.Get("ETag"), err
}

func (c *call) get(limit int64, unless string) (content []byte, header http.Header, err error) {
	defer c.endTry()
	err = c.repeat(func() error {
		request, err := c.newRequest(http.MethodGet)
		if err != nil {
			return err
		}
		request.Header.Set("Cache-Control", "no-cache")
		if unless != "" {
			request.Header.Set("If-None-Match", unless)
		}
		response, err := c.send(request, followWithoutSecrets)
		if err != nil {
			return err
		}
		header = response.Header
		content, err = io.ReadAll(io.LimitReader(readerFunc(c.readBody), limit+1))
		if int64(len(content)) > limit {
			return permanentError{fmt.Errorf("the reply is longer than the limit of %d bytes", limit)}
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return content, header, nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
