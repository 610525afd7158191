package hdf5

import (
	"slices"
	"strings"
)

// The types of link.
const (
	hardLink     = 0
	softLink     = 1
	externalLink = 64
)

// A link is a named member of a group.
type link struct {
	name   string
	typ    int
	addr   uint64 // of a hard link's object header
	target string // a soft link's path
}

// linkStructSize is the memory that a link takes besides its strings, for the cache's accounts.
const linkStructSize = 48

// A group is its links, sorted by name.
type group []link

func (g group) find(name string) (link, bool) {
	i, found := slices.BinarySearchFunc(g, name, func(l link, name string) int {
		return strings.Compare(l.name, name)
	})
	if !found {
		return link{}, false
	}
	return g[i], true
}

// group returns the links of the object at an address. An object that is not a group has none.
func (f *File) group(addr uint64) (group, error) {
	return cached(&f.metadata, cacheKey{kind: "group", addr: addr}, func() (group, int, error) {
		r := groupReader{f: f}
		if err := r.read(addr); err != nil {
			return nil, 0, err
		}
		slices.SortFunc(r.links, func(a, b link) int { return strings.Compare(a.name, b.name) })
		return r.links, r.textSize + linkStructSize*len(r.links), nil
	})
}

// A groupReader collects the links of one group.
type groupReader struct {
	f        *File
	links    group
	textSize int // the bytes in the links' names and targets, with a terminator for each
}

// read collects the links of the object at an address, in whichever format it keeps them.
func (r *groupReader) read(addr uint64) error {
	header, err := r.f.readObjectHeader(addr)
	if err != nil {
		return err
	}
	switch {
	case header.has(msgSymbolTable):
		return r.readSymbolTable(r.f.message(header, msgSymbolTable, "symbol table message"))
	case header.has(msgLinkInfo):
		return r.readLinkInfo(header)
	}
	return nil
}

// add checks a link and appends it.
func (r *groupReader) add(l link) error {
	// In a corrupt file many links can share one long name, and so take far more memory than the file does.
	r.textSize += len(l.name) + len(l.target) + 2
	if uint64(r.textSize) > r.f.size {
		return corrupt("a group's names are longer than the file")
	}
	if l.name == "" || strings.Contains(l.name, "/") {
		return corrupt("a link is named %.40q", l.name)
	}
	r.links = append(r.links, l)
	return nil
}

// readLinkInfo reads a group of the newer format. Its link messages lie in its object header ("compact" storage),
// or if they are many, in a fractal heap ("dense" storage).
func (r *groupReader) readLinkInfo(header objectHeader) error {
	const creationOrderTracked = 1 << 0
	c := r.f.message(header, msgLinkInfo, "link info message")
	c.skip(1) // version
	if flags := c.int(1); flags&creationOrderTracked != 0 {
		c.skip(8) // maximum creation index
	}
	heapAddr := c.address()
	nameIndexAddr := c.address()
	if c.err != nil {
		return c.err
	}
	if heapAddr != undefined {
		return r.readDenseLinks(heapAddr, nameIndexAddr)
	}

	for _, m := range header {
		if m.typ != msgLink {
			continue
		}
		if err := r.readLinkMessage(m.data); err != nil {
			return err
		}
	}
	return nil
}

// readDenseLinks reads the link messages in a fractal heap. The name index is a B-tree with the heap ID of each.
func (r *groupReader) readDenseLinks(heapAddr, nameIndexAddr uint64) error {
	heap, err := r.f.openFractalHeap(heapAddr)
	if err != nil {
		return err
	}
	nameIndex, err := r.f.openBTree2(nameIndexAddr)
	if err != nil {
		return err
	}
	return nameIndex.each(func(record cursor) error {
		record.skip(4) // the hash of the name, which the heap ID follows
		data, err := heap.object(record)
		if err != nil {
			return err
		}
		return r.readLinkMessage(data)
	})
}

// The flags of a link message.
const (
	linkNameLengthWidth  = 0b11 // log2 of the width of the field "length of link name"
	linkHasCreationOrder = 1 << 2
	linkHasType          = 1 << 3
	linkHasCharacterSet  = 1 << 4
)

// readLinkMessage adds the link that a message describes.
func (r *groupReader) readLinkMessage(data []byte) error {
	c := r.f.cursor("link message", data)
	c.skip(1) // version
	flags := c.int(1)

	l := link{typ: hardLink}
	if flags&linkHasType != 0 {
		l.typ = c.int(1)
	}
	if flags&linkHasCreationOrder != 0 {
		c.skip(8)
	}
	if flags&linkHasCharacterSet != 0 {
		c.skip(1)
	}
	nameLength := c.int(1 << (flags & linkNameLengthWidth))
	l.name = string(c.bytes(nameLength))

	switch l.typ {
	case hardLink:
		l.addr = c.address()
	case softLink:
		targetLength := c.int(2)
		l.target = string(c.bytes(targetLength))
	}
	if c.err != nil {
		return c.err
	}
	return r.add(l)
}
