package hdf5

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	maxSoftLinks = 16 // followed for one key, as in the HDF5 library
	maxDepth     = 256
)

// An Entry describes one of a file's datasets.
type Entry struct {
	Key   string       // as in "group/name"
	DType tensor.DType // zero if there is none for the dataset's type
	Shape []int
	// Unsupported says why the dataset cannot be read, and is nil if it can. It matches [errors.ErrUnsupported] or
	// [ErrCorrupt], or [fs.ErrNotExist] for a soft link that leads nowhere.
	Unsupported error
}

// List returns every dataset, sorted by key. A link or group that cannot be followed is an entry too.
// A group with several names is listed under one, and never under a soft link, though [File.Array] takes any.
func (f *File) List() ([]Entry, error) {
	w := lister{f: f, seen: map[uint64]bool{f.root: true}}
	if err := w.walk(f.root, "", 0); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	slices.SortFunc(w.entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return w.entries, nil
}

type lister struct {
	f       *File
	seen    map[uint64]bool
	entries []Entry
}

func (w *lister) walk(at uint64, prefix string, depth int) error {
	if depth > maxDepth || len(prefix) > 1<<16 {
		return unsupported("listing a group more than %d deep, or with a key of over 64 KiB,", maxDepth)
	}
	g, err := w.f.group(at)
	if err != nil {
		return err
	}
	for _, l := range g {
		e := Entry{Key: prefix + l.name}
		var o object
		target, err := w.f.follow(at, l, new(int))
		if err == nil {
			o, err = w.f.object(target)
		}
		switch {
		case err != nil:
		case o.isGroup():
			if l.kind == hardLink && !w.seen[target] {
				w.seen[target] = true
				err = w.walk(target, e.Key+"/", depth+1)
			}
		case !o.isNamedType():
			a := Array{f: w.f}
			err = a.describe(o)
			if e.DType, e.Shape = a.dtype, a.shape; err == nil {
				w.entries = append(w.entries, e)
			}
		}
		if e.Unsupported = err; errors.Is(err, errors.ErrUnsupported) || errors.Is(err, ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
			w.entries = append(w.entries, e)
		} else if err != nil {
			return err
		}
	}
	return nil
}

type absence string

func (a absence) Error() string { return string(a) }
func (absence) Unwrap() error   { return fs.ErrNotExist }

// resolve returns the address of the object that a path names, starting from a group. It counts soft links in hops.
func (f *File) resolve(at uint64, path string, hops *int) (uint64, error) {
	if strings.HasPrefix(path, "/") {
		at = f.root
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		g, err := f.group(at)
		if err != nil {
			return 0, err
		}
		l, found := g.find(name)
		if !found {
			return 0, absence(fmt.Sprintf("a soft link leads to %q, which does not exist", path))
		}
		if at, err = f.follow(at, l, hops); err != nil {
			return 0, err
		}
	}
	return at, nil
}

func (f *File) follow(parent uint64, l link, hops *int) (uint64, error) {
	switch l.kind {
	case hardLink:
		return l.at, nil
	case softLink:
		if *hops++; *hops > maxSoftLinks {
			return 0, unsupported("a loop of soft links, or a chain of more than %d,", maxSoftLinks)
		}
		return f.resolve(parent, l.target, hops)
	case externalLink:
		return 0, unsupported("an external link")
	}
	return 0, unsupported("a user-defined link")
}

// Array opens the first of the keys that names a dataset. If none does, the error lists the keys that there are,
// and matches [fs.ErrNotExist]. A dataset that is present but cannot be read is an error: it is not passed over.
func (f *File) Array(keys ...string) (*Array, error) {
	for _, key := range keys {
		var o object
		at, err := f.resolve(f.root, key, new(int))
		if err == nil {
			o, err = f.object(at)
		}
		if errors.Is(err, fs.ErrNotExist) || err == nil && (o.isGroup() || o.isNamedType()) {
			continue
		}
		a := &Array{f: f, key: strings.Trim(key, "/"), header: at}
		if err == nil {
			err = a.describe(o)
		}
		if err == nil {
			err = a.openIndex()
		}
		if err != nil {
			return nil, a.named(err)
		}
		return a, nil
	}
	entries, err := f.List()
	if err != nil {
		return nil, err
	}
	const shown = 30
	var have []string
	for _, e := range entries[:min(len(entries), shown)] {
		have = append(have, e.Key)
	}
	if len(entries) > shown {
		have = append(have, fmt.Sprintf("and %d more", len(entries)-shown))
	} else if len(entries) == 0 {
		have = []string{"none"}
	}
	return nil, absence(fmt.Sprintf("%s has no array named %s: it has %s", f.path, strings.Join(keys, " or "), strings.Join(have, ", ")))
}
