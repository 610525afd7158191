package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/sha"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// update makes the copy match the index.
func (m *Mirror) update(ctx context.Context, client remote.Client) error {
	unlock, err := atomicfile.Lock(ctx, m.local.Dir)
	if err != nil {
		return err
	}
	defer unlock()

	// Another process may have applied a later index meanwhile, which an earlier one must not undo.
	if err := m.readIndex(ctx, client); err != nil {
		return err
	}
	for name, state := range m.index.Models {
		began := time.Now()
		err := m.updateName(ctx, client, name, state)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		delete(m.failures, name)
		if err == nil {
			continue
		}
		live, _ := state.version(state.Live.Version)
		f := failure{err: err, identity: live.identity()}
		if !errors.Is(err, remote.ErrOutage) { // so that a large, damaged file is not fetched without a break
			f.retryAt = time.Now().Add(4 * time.Since(began))
		}
		m.failures[name] = f
	}

	names, _ := m.local.Names()
	for _, name := range names {
		if _, listed := m.index.Models[name]; !listed {
			if err := atomicfile.RemoveAll(m.local.nameDir(name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// updateName makes a name's live version live in the copy, and removes the versions that are no longer needed.
// As on disk, a server that has nothing else falls back on the previous version, so that is fetched if need be.
func (m *Mirror) updateName(ctx context.Context, client remote.Client, name string, state pushedName) error {
	unlock, err := m.local.lock(ctx, name) // which removes what a killed download left
	if err != nil {
		return err
	}
	defer unlock()
	defer m.removeUnneeded(name)

	dir := m.local.nameDir(name)
	live, _ := state.version(state.Live.Version)
	previous, hasPrevious := state.version(state.Live.previous())
	if m.verified[name] != m.folderID(name, live) {
		if err := m.fetch(ctx, client, name, live); err != nil {
			_, liveErr := readPointer(dir)
			useful := liveErr != nil && hasPrevious && !errors.Is(err, remote.ErrOutage)
			if useful && m.fetch(ctx, client, name, previous) == nil {
				_ = writePointer(dir, pointer{Version: previous.Version}) // err is the one to report
			}
			return fmt.Errorf("version %d cannot be fetched from %s: %w", live.Version, remote.Redact(m.url), err)
		}
	}

	next := pointer{Version: live.Version}
	if hasPrevious {
		next.Earlier = []int{previous.Version}
	}
	if was, _ := readPointer(dir); was.Version != next.Version || was.previous() != next.previous() {
		if err := writePointer(dir, next); err != nil {
			return err
		}
	}
	if id := m.folderID(name, live); m.verified[name] != id {
		m.verified[name] = id
		if hasPrevious {
			m.prepareFallback(ctx, client, name, live, previous)
		}
	}
	return nil
}

// prepareFallback keeps the previous version only if it is sound, and fetches it only if the live one does not load.
// A failure is no cause for alarm, since whoever loads the live version reports its error.
func (m *Mirror) prepareFallback(ctx context.Context, client remote.Client, name string, live, previous pushedVersion) {
	if m.has(name, previous) {
		return
	}
	_ = atomicfile.RemoveAll(m.local.Path(name, previous.Version))
	if m.local.checkServable(name, live.Version, []int{live.Version}) != nil {
		_ = m.fetch(ctx, client, name, previous)
	}
}

// removeUnneeded removes the versions that a name's pointer does not mention.
func (m *Mirror) removeUnneeded(name string) {
	live, _ := readPointer(m.local.nameDir(name))
	stored, _ := m.local.Versions(name)
	for _, version := range stored {
		if version != live.Version && version != live.previous() {
			_ = atomicfile.RemoveAll(m.local.Path(name, version)) // the next update tries again
		}
	}
}

// has reports whether the copy has every byte of a version.
func (m *Mirror) has(name string, v pushedVersion) bool {
	for _, f := range v.Files {
		if sum, _ := sha.OfFile(filepath.Join(m.local.Path(name, v.Version), f.Name)); sum != f.SHA256 {
			return false
		}
	}
	return true
}

// fetch makes sure that the copy has a version. It replaces a folder that is damaged, or that holds another model.
func (m *Mirror) fetch(ctx context.Context, client remote.Client, name string, v pushedVersion) error {
	if m.has(name, v) {
		return nil
	}
	path := m.local.Path(name, v.Version)
	return atomicfile.WriteDir(path, func(dir string) error {
		for _, f := range v.Files {
			if err := m.download(ctx, client, f, filepath.Join(dir, f.Name)); err != nil {
				return fmt.Errorf("%s (%s/%s): %w", f.Name, filesFolder, f.SHA256, err)
			}
		}
		if err := atomicfile.RemoveAll(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (m *Mirror) download(ctx context.Context, client remote.Client, f pushedFile, path string) error {
	body, err := client.Open(ctx, f.address(m.url), "")
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	return atomicfile.Write(path, func(w io.Writer) error { return f.verify(io.TeeReader(body, w)) })
}
