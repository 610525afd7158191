package hdf5

import (
	"cmp"
	"slices"
	"strings"
)

var (
	localHeap   = structure{"local heap", "HEAP\x00", false}
	heapNames   = structure{"local heap's data", "", false}
	symbolTable = structure{"symbol table node", "SNOD\x01", false}
)

// The kinds of link.
const (
	hardLink     = 0
	softLink     = 1
	externalLink = 64
)

type link struct {
	name   string
	kind   int
	at     uint64 // of a hard link's object
	target string // a soft link's path
}

// A group is its links, sorted by name.
type group []link

func (g group) find(name string) (link, bool) {
	if i, found := slices.BinarySearchFunc(g, name, func(l link, name string) int { return strings.Compare(l.name, name) }); found {
		return g[i], true
	}
	return link{}, false
}

// group returns the links of the object at an address. One that is not a group has none.
func (f *File) group(at uint64) (group, error) {
	return cached(&f.metadata, cacheKey{kind: "group", at: at}, func() (group, int, error) {
		o, err := f.object(at)
		r := groupReader{f: f}
		switch {
		case err != nil:
		case o.find(msgSymbolTable) != nil:
			err = r.readSymbolTable(f.message(o, msgSymbolTable, "symbol table message"))
		case o.find(msgLinkInfo) != nil:
			err = r.readLinks(o)
		}
		slices.SortFunc(r.links, func(a, b link) int { return strings.Compare(a.name, b.name) })
		return r.links, r.text + 48*len(r.links), err
	})
}

type groupReader struct {
	f     *File
	links group
	text  int
}

func (r *groupReader) add(l link) error {
	// Links that share their bytes could otherwise take far more memory than the file.
	if r.text += len(l.name) + len(l.target) + 2; uint64(r.text) > r.f.size {
		return corrupt("a group's names are longer than the file")
	} else if l.name == "" || strings.Contains(l.name, "/") {
		return corrupt("a link is named %.40q", l.name)
	}
	r.links = append(r.links, l)
	return nil
}

// readSymbolTable reads a group of the original format: a B-tree of nodes, whose names lie in a heap.
func (r *groupReader) readSymbolTable(c cursor) error {
	f := r.f
	root, heapAt := c.address(), c.address()
	h := f.block(localHeap, heapAt, 3+2*f.lengthSize+f.offsetSize)
	h.skip(3)
	size, _, at := h.length(), h.length(), h.address()
	names := f.block(heapNames, at, size)
	if err := cmp.Or(c.err, h.err, names.err); err != nil {
		return err
	}
	seen := map[uint64]bool{}
	var walk func(at uint64, parentLevel int) error
	walk = func(at uint64, parentLevel int) error {
		if seen[at] {
			return corrupt("the B-tree node at %d is reached twice", at)
		}
		if seen[at] = true; parentLevel == 0 {
			return r.readSymbols(at, names)
		}
		n, err := f.node1(at, 0, f.lengthSize, parentLevel)
		for i := 0; err == nil && i < n.count; i++ {
			e := n.entry(i)
			e.length()
			err = walk(e.address(), n.level)
		}
		return err
	}
	return walk(root, aboveAllLevels)
}

func (r *groupReader) readSymbols(at uint64, names cursor) error {
	f := r.f
	c := f.block(symbolTable, at, 3)
	c.skip(1)
	count := c.int(2)
	c = f.block(symbolTable, at, 3+count*(f.lengthSize+f.offsetSize+24))
	c.skip(3)
	for range count {
		name, target := names, names
		name.skip(c.length())
		l := link{name: name.terminated(), at: c.address()}
		holds, _, offset := c.int(4), c.int(4), c.int(4)
		if c.skip(12); holds == 2 {
			target.skip(offset)
			l.kind, l.target = softLink, target.terminated()
		}
		if err := cmp.Or(c.err, name.err, target.err, r.add(l)); err != nil {
			return err
		}
	}
	return c.err
}

// readLinks reads a group of the newer format, whose links lie in its header, or in a fractal heap if they are many.
func (r *groupReader) readLinks(o object) error {
	c := r.f.message(o, msgLinkInfo, "link info message")
	c.skip(1)
	c.skip(c.int(1) & 1 * 8)
	heapAt, treeAt := c.address(), c.address()
	if c.err != nil {
		return c.err
	}
	if heapAt == undefined {
		for _, m := range o {
			if m.kind != msgLink {
				continue
			} else if err := r.readLink(m.body); err != nil {
				return err
			}
		}
		return nil
	}
	h, err := r.f.heap(heapAt)
	if err != nil {
		return err
	}
	t, err := r.f.tree2(treeAt)
	if err != nil {
		return err
	}
	return t.each(func(record cursor) error {
		record.skip(4) // the name's hash
		body, err := h.get(record)
		if err != nil {
			return err
		}
		return r.readLink(body)
	})
}

func (r *groupReader) readLink(body []byte) error {
	c := r.f.cursor("link message", body)
	c.skip(1)
	flags := c.int(1)
	l := link{kind: c.int(flags >> 3 & 1)}
	c.skip(flags>>2&1*8 + flags>>4&1) // the creation order and character set
	l.name = string(c.bytes(c.int(1 << (flags & 3))))
	switch l.kind {
	case hardLink:
		l.at = c.address()
	case softLink:
		l.target = string(c.bytes(c.int(2)))
	}
	return cmp.Or(c.err, r.add(l))
}
