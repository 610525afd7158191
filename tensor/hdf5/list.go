package hdf5

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The limits on a group that File.List enters.
const (
	maxGroupDepth = 256
	maxKeyLength  = 64 << 10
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
	w := walker{f: f, seen: map[uint64]bool{f.root: true}}
	if err := w.walkGroup(f.root, "", 0); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	slices.SortFunc(w.entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return w.entries, nil
}

// A walker collects the entries of a file, depth first.
type walker struct {
	f       *File
	seen    map[uint64]bool // the addresses of the groups entered so far, since hard links can form cycles
	entries []Entry
}

// walkGroup collects the entries below the group at an address. Their keys begin with prefix.
func (w *walker) walkGroup(addr uint64, prefix string, depth int) error {
	if depth > maxGroupDepth || len(prefix) > maxKeyLength {
		return unsupported("listing a group more than %d deep, or with a key of over 64 KiB,", maxGroupDepth)
	}
	links, err := w.f.group(addr)
	if err != nil {
		return err
	}
	for _, l := range links {
		key := prefix + l.name
		if err := w.walkLink(addr, l, key, depth); err != nil {
			if err := w.add(Entry{Key: key, Unsupported: err}); err != nil {
				return err
			}
		}
	}
	return nil
}

// walkLink collects the dataset, or the entries below the group, to which a link of the group at parent leads.
func (w *walker) walkLink(parent uint64, l link, key string, depth int) error {
	var softLinks int
	addr, err := w.f.followLink(parent, l, &softLinks)
	if err != nil {
		return err
	}
	header, err := w.f.readObjectHeader(addr)
	if err != nil {
		return err
	}

	switch {
	case header.isGroup():
		if l.typ != hardLink || w.seen[addr] {
			return nil
		}
		w.seen[addr] = true
		return w.walkGroup(addr, key+"/", depth+1)
	case header.isCommittedDatatype():
		return nil
	default:
		a := Array{f: w.f}
		err := a.readMessages(header)
		return w.add(Entry{Key: key, DType: a.dtype, Shape: a.shape, Unsupported: err})
	}
}

// add appends an entry. But if the entry's error is a failure to read the file, rather than something about the
// file's contents, add returns that error, to end the listing.
func (w *walker) add(e Entry) error {
	err := e.Unsupported
	aboutContents := errors.Is(err, errors.ErrUnsupported) || errors.Is(err, ErrCorrupt) || errors.Is(err, fs.ErrNotExist)
	if err != nil && !aboutContents {
		return err
	}
	w.entries = append(w.entries, e)
	return nil
}
