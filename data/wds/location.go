package wds

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// client fetches all URLs and runs all commands. Tests shorten its waits.
var client = remote.Client{Stall: remote.DefaultStall}

type kind uint8

const (
	local kind = iota
	web
	pipe
)

// A location is where a shard or an index comes from.
type location struct {
	kind    kind
	address string // a path, URL or command
	name    string // for messages
}

// locate returns the location that a user means.
func locate(s string) (location, error) {
	if command, ok := strings.CutPrefix(s, "pipe:"); ok {
		return location{pipe, command, remote.Redact(s)}, nil
	}
	scheme, _, ok := strings.Cut(s, "://")
	if !ok || strings.Contains(scheme, "/") {
		return location{local, s, s}, nil
	}
	u, err := url.Parse(s)
	switch {
	case err != nil:
		return location{}, fmt.Errorf("%s is not a valid URL", remote.Redact(s))
	case u.Scheme == "file":
		return location{local, filepath.FromSlash(u.Path), u.Path}, nil
	case !remote.Supports(u.Scheme):
		return location{}, fmt.Errorf("%s: %s URLs are not read: use HTTP(S), or a pipe: source", remote.Redact(s), scheme)
	}
	return location{web, s, remote.Redact(s)}, nil
}

// follow returns the location that an index at l means by ref.
func (l location) follow(ref string) (location, error) {
	to, err := locate(ref)
	switch {
	case err != nil || to.kind == web:
		return to, err
	case to.kind == pipe:
		return location{}, fmt.Errorf("%s: an index may not name a command", to.name)
	case l.kind == local && filepath.IsAbs(to.address):
		return to, nil
	case l.kind == local:
		path := filepath.Join(filepath.Dir(l.address), to.address)
		return location{local, path, path}, nil
	case to.address != ref:
		return location{}, fmt.Errorf("%s: a remote index may not name a local file", ref)
	}
	base, err := url.Parse(l.address)
	if err != nil {
		return location{}, fmt.Errorf("%s is not a valid URL", l.name)
	}
	relative, err := url.Parse(ref)
	if err != nil || relative.Scheme != "" { // a file name with a percent sign or a colon
		relative = &url.URL{Path: ref}
	}
	address := base.ResolveReference(relative).String()
	return location{web, address, remote.Redact(address)}, nil
}

// A source is the bytes at a location, as they are stored.
type source struct {
	io.ReadCloser
	size int64 // or unknown
}

// open begins to read a location. If version is not empty, a server must still have that one.
func (l location) open(ctx context.Context, version string) (source, error) {
	switch l.kind {
	case web:
		r, err := client.Open(ctx, l.address, version)
		if err != nil {
			return source{}, err
		}
		return source{r, r.Size()}, nil
	case pipe:
		r, err := client.OpenCommand(ctx, l.address)
		return source{r, unknown}, err
	}
	file, info, err := openRegular(l.address)
	if err != nil {
		return source{}, err
	}
	return source{file, info.Size()}, nil
}

// openRegular refuses what is not a regular file: opening a FIFO would hang. Its errors leave the path to the caller.
func openRegular(path string) (file *os.File, info fs.FileInfo, err error) {
	if info, err = os.Stat(path); err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	} else if err == nil {
		file, err = os.Open(path)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return file, info, err
}

func fileVersion(info fs.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime().UnixNano()) }
