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

// A locationKind says how the address of a location is read.
type locationKind uint8

const (
	kindLocal locationKind = iota // a path
	kindURL
	kindPipe // a shell command, whose output is the file
)

// A location is where a shard or an index comes from.
type location struct {
	kind    locationKind
	address string // a path, URL or command; it may hold secrets
	name    string // for messages, without secrets
}

func localPath(path string) location { return location{kindLocal, path, path} }

// parseLocation parses a path, a URL or "pipe:COMMAND".
func parseLocation(s string) (location, error) {
	if command, ok := strings.CutPrefix(s, "pipe:"); ok {
		return location{kindPipe, command, remote.Redact(s)}, nil
	}
	if !remote.IsURL(s) {
		return localPath(s), nil
	}
	if u, err := url.Parse(s); err == nil && u.Scheme == "file" {
		return location{kindLocal, filepath.FromSlash(u.Path), u.Path}, nil
	}
	return location{kindURL, s, remote.Redact(s)}, remote.Check(s)
}

// resolve returns the location that an index at l means by ref. An index is not trusted: it may not name a command,
// nor, if it is remote, a local file.
func (l location) resolve(ref string) (location, error) {
	to, err := parseLocation(ref)
	switch {
	case err != nil:
		return location{}, err
	case to.kind == kindURL && l.kind != kindURL:
		return to, nil
	case to.kind == kindPipe:
		return location{}, fmt.Errorf("%s: an index may not name a command", to.name)
	case l.kind == kindLocal && filepath.IsAbs(to.address):
		return to, nil
	case l.kind == kindLocal:
		return localPath(filepath.Join(filepath.Dir(l.address), to.address)), nil
	case to.address != ref: // a file: URL
		return location{}, fmt.Errorf("%s: a remote index may not name a local file", ref)
	}

	address, err := remote.Resolve(l.address, ref)
	return location{kindURL, address, remote.Redact(address)}, err
}

// resolveBase returns what stands in for an index at l that gives base as the folder of its shards: a location in that
// folder, against which their names are resolved. It returns nil if base is empty.
func (l location) resolveBase(base string) (*location, error) {
	if base == "" {
		return nil, nil
	}
	folder, _, _ := strings.Cut(base, "?")
	inside, err := l.resolve(strings.TrimSuffix(folder, "/") + "/index")
	return &inside, err
}

// relativeTo returns the name by which an index at indexPath refers to l. It undoes resolve.
func (l location) relativeTo(indexPath string) (string, error) {
	switch l.kind {
	case kindPipe:
		return "", errors.New("an index may not name a command")
	case kindURL:
		return remote.WithoutPassword(l.address), nil
	}
	from, err := filepath.Abs(indexPath)
	if err != nil {
		return "", err
	}
	to, err := filepath.Abs(l.address)
	if err != nil {
		return "", err
	}
	if from == to {
		return "", errors.New("the index would replace it")
	}

	relative, err := filepath.Rel(filepath.Dir(from), to)
	if err != nil { // it is on another drive
		return filepath.ToSlash(to), nil
	}
	if strings.HasPrefix(relative, "pipe:") { // a file name that would be taken for a command
		relative = "./" + relative
	}
	return filepath.ToSlash(relative), nil
}

// A rawFile is the bytes at a location as they are stored, which may be compressed.
type rawFile struct {
	io.ReadCloser
	size    int64 // or unknown
	fetched bool  // it has been downloaded already, with its progress shown
	resumed bool  // an earlier process may have downloaded some of it
}

// open begins to read a location. If version is not empty, a server must still have that one.
func (l location) open(ctx context.Context, version string) (rawFile, error) {
	switch l.kind {
	case kindURL:
		body, err := client.Open(ctx, l.address, version)
		if err != nil {
			return rawFile{}, err
		}
		return rawFile{ReadCloser: body, size: body.Size()}, nil
	case kindPipe:
		output, err := client.OpenCommand(ctx, l.address)
		if err != nil {
			return rawFile{}, err
		}
		return rawFile{ReadCloser: output, size: unknown}, nil
	}
	file, info, err := openRegular(l.address)
	if err != nil {
		return rawFile{}, err
	}
	return rawFile{ReadCloser: file, size: info.Size()}, nil
}

// openRegular opens a regular file, and refuses any other, since opening a FIFO would hang. Its errors leave out the
// path, which callers add.
func openRegular(path string) (*os.File, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return nil, nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, withoutPath(err)
	}
	return file, info, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
