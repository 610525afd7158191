package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A Mirror is a copy, under $GAGGLE_CACHE, of what is live in a registry that [Registry.Push] wrote.
// It holds at most two versions of each name: the live one, and the one that it replaced. It outlasts the process, and
// any number of processes may share it. One goroutine may call Sync at a time.
type Mirror struct {
	url   string
	local Registry

	index    index
	etag     string              // of the index
	verified map[string]folderID // by name, the live folder whose files this process has checked
	failures map[string]failure  // by name
}

// A folderID identifies a version's folder as it is, and the model that it should hold.
type folderID struct {
	identity string
	modTime  int64
}

// A failure is that of a live version whose files were refused or damaged.
type failure struct {
	err      error
	identity string
	retryAt  time.Time
}

// NewMirror returns the mirror of a registry at an s3://, gs:// or HTTP(S) URL, as the last Sync of any process left
// it. It makes no request. For the first two, the program must import package objectstore.
func NewMirror(url string) (*Mirror, error) {
	if !remote.IsURL(url) {
		return nil, fmt.Errorf("%s is not a URL", url)
	}
	if err := remote.Check(url); err != nil {
		return nil, err
	}
	cache, err := remote.CacheDir()
	if err != nil {
		return nil, err
	}
	local := Registry{Dir: filepath.Join(cache, "registries", mirrorKey(url))}
	return &Mirror{url: url, local: local, verified: map[string]folderID{}, failures: map[string]failure{}}, nil
}

// endpointVariables are, by scheme, those that can give one URL's bucket to another server.
var endpointVariables = map[string][]string{
	"s3": {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_PROFILE", "AWS_CONFIG_FILE"},
	"gs": {"STORAGE_EMULATOR_HOST"},
}

// mirrorKey names the mirror of a URL. A new password or signature leaves it the same.
func mirrorKey(url string) string {
	parts := []string{strings.TrimRight(remote.Redact(url), "/")}
	scheme, _, _ := strings.Cut(strings.ToLower(url), "://")
	for _, variable := range endpointVariables[scheme] {
		parts = append(parts, os.Getenv(variable))
	}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:12])
}

// Registry returns the copy, which is only to be read.
func (m *Mirror) Registry() Registry { return m.local }

// Sync brings the copy up to date. If nothing has changed, that takes one conditional request.
// A version goes live in the copy only once all its files are there and verified.
//
// If it cannot read the registry, it changes nothing, and returns an error within half a minute. Only while the copy is
// empty does it wait out an outage. For a name whose live version cannot be fetched, it keeps the one that it has, and
// gives the cause in stale.
func (m *Mirror) Sync(ctx context.Context) (stale map[string]error, err error) {
	names, _ := m.local.Names() // the lock reports a folder that cannot be used
	var client remote.Client
	if len(names) > 0 {
		client = remote.Client{Stall: 10 * time.Second, Tries: 2, Patience: time.Second / 4}
	}
	if err := m.readIndex(ctx, client); err != nil {
		return nil, err
	}
	if !m.isCurrent(names) {
		if err := m.update(ctx, client); err != nil {
			return nil, err
		}
	}

	stale = map[string]error{}
	for name := range m.index.Models {
		if f, failed := m.failures[name]; failed {
			stale[name] = f.err
		}
	}
	return stale, nil
}

// readIndex brings m.index up to date.
func (m *Mirror) readIndex(ctx context.Context, client remote.Client) error {
	address := remote.Join(m.url, indexFile)
	text, etag, err := client.GetIfChanged(ctx, address, maxIndexBytes, m.etag)
	switch {
	case errors.Is(err, remote.ErrUnchanged):
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("no registry has been pushed to %s: %s: %w", remote.Redact(m.url), indexFile, err)
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", remote.Redact(address), err)
	}
	x, err := parseIndex(text)
	if err != nil {
		return fmt.Errorf("%s: %w", remote.Redact(address), err)
	}
	m.index, m.etag = x, etag
	return nil
}

// isCurrent reports whether an update would have nothing to do, given the copy's names.
func (m *Mirror) isCurrent(names []string) bool {
	for _, name := range names {
		if _, listed := m.index.Models[name]; !listed {
			return false
		}
	}
	for name, state := range m.index.Models {
		live, _ := state.version(state.Live.Version)
		if f, failed := m.failures[name]; failed {
			if f.identity != live.identity() || !time.Now().Before(f.retryAt) {
				return false
			}
			continue
		}
		if number, _ := m.local.Live(name); number != live.Version || m.verified[name] != m.folderID(name, live) {
			return false
		}
	}
	return true
}

func (m *Mirror) folderID(name string, v pushedVersion) folderID {
	id := folderID{identity: v.identity()}
	if info, err := os.Stat(m.local.Path(name, v.Version)); err == nil {
		id.modTime = info.ModTime().UnixNano()
	}
	return id
}
