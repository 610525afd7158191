package hdf5

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// maxSoftLinks is the most soft links that are followed for one key, as in the HDF5 library.
const maxSoftLinks = 16

// Array opens the first of the keys that names a dataset. If none does, the error lists the keys that there are,
// and matches [fs.ErrNotExist]. A dataset that is present but cannot be read is an error: it is not passed over.
func (f *File) Array(keys ...string) (*Array, error) {
	for _, key := range keys {
		a := &Array{f: f, key: strings.Trim(key, "/")}
		found, err := a.open(key)
		if err != nil {
			return nil, a.wrap(err)
		}
		if found {
			return a, nil
		}
	}

	entries, err := f.List()
	if err != nil {
		return nil, err
	}
	return nil, notExist("%s has no array named %s: it has %s", f.path, strings.Join(keys, " or "), joinKeys(entries))
}

// open fills in a from the dataset at a path. If there is nothing there, or something other than a dataset, it
// returns false and no error.
func (a *Array) open(path string) (found bool, err error) {
	var softLinks int
	a.headerAddr, err = a.f.resolvePath(a.f.root, path, &softLinks)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	header, err := a.f.readObjectHeader(a.headerAddr)
	if err != nil {
		return false, err
	}
	if header.isGroup() || header.isCommittedDatatype() {
		return false, nil
	}

	if err := a.readMessages(header); err != nil {
		return false, err
	}
	if a.class == chunkedLayout {
		a.index, err = a.openIndex()
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// joinKeys lists the first keys of some entries, for an error.
func joinKeys(entries []Entry) string {
	const maxShown = 30
	if len(entries) == 0 {
		return "none"
	}
	var keys []string
	for _, e := range entries[:min(len(entries), maxShown)] {
		keys = append(keys, e.Key)
	}
	if len(entries) > maxShown {
		keys = append(keys, fmt.Sprintf("and %d more", len(entries)-maxShown))
	}
	return strings.Join(keys, ", ")
}

// resolvePath returns the address of the object that a path names. A relative path starts from the group at addr.
// It adds the soft links that it follows to *softLinks.
func (f *File) resolvePath(addr uint64, path string, softLinks *int) (uint64, error) {
	if strings.HasPrefix(path, "/") {
		addr = f.root
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." {
			continue
		}
		links, err := f.group(addr)
		if err != nil {
			return 0, err
		}
		l, found := links.find(name)
		if !found {
			// Users see this only for a soft link: File.Array has its own words for a missing key.
			return 0, notExist("a soft link leads to %q, which does not exist", path)
		}
		addr, err = f.followLink(addr, l, softLinks)
		if err != nil {
			return 0, err
		}
	}
	return addr, nil
}

// followLink returns the address of the object to which a link of the group at parent leads. It adds the soft links
// that it follows to *softLinks.
func (f *File) followLink(parent uint64, l link, softLinks *int) (uint64, error) {
	switch l.typ {
	case hardLink:
		return l.addr, nil
	case softLink:
		*softLinks++
		if *softLinks > maxSoftLinks {
			return 0, unsupported("a loop of soft links, or a chain of more than %d,", maxSoftLinks)
		}
		return f.resolvePath(parent, l.target, softLinks)
	case externalLink:
		return 0, unsupported("an external link")
	}
	return 0, unsupported("a user-defined link")
}
