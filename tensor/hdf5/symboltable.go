package hdf5

// A group of the original format is a symbol table: a version-1 B-tree whose leaves point to symbol table nodes. Each
// of those lists some links, and gives their names as offsets into the group's local heap.

var (
	localHeapHeader = blockType{name: "local heap", signature: "HEAP\x00"}
	localHeapData   = blockType{name: "local heap's data"}
	symbolTableNode = blockType{name: "symbol table node", signature: "SNOD\x01"}
)

// readSymbolTable collects the links of the group whose symbol table message is at c.
func (r *groupReader) readSymbolTable(c cursor) error {
	f := r.f
	rootAddr := c.address()
	heapAddr := c.address()
	if c.err != nil {
		return c.err
	}
	heap, err := f.readLocalHeap(heapAddr)
	if err != nil {
		return err
	}

	seen := map[uint64]bool{}
	var walk func(addr uint64, parentLevel int) error
	walk = func(addr uint64, parentLevel int) error {
		if seen[addr] {
			return corrupt("the B-tree node at %d is reached twice", addr)
		}
		seen[addr] = true
		if parentLevel == 0 {
			return r.readSymbolTableNode(addr, heap)
		}

		keySize := f.lengthSize // a key is the offset of a name in the heap
		node, err := f.readBTree1Node(addr, groupNodeType, keySize, parentLevel)
		if err != nil {
			return err
		}
		for i := range node.entriesUsed {
			entry := node.entry(i)
			entry.skip(keySize)
			if err := walk(entry.address(), node.level); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(rootAddr, aboveAllLevels)
}

// A localHeap is the data segment of a local heap, which holds zero-terminated strings.
type localHeap struct{ data cursor }

func (f *File) readLocalHeap(addr uint64) (localHeap, error) {
	const reserved = 3
	c := f.block(localHeapHeader, addr, reserved+2*f.lengthSize+f.offsetSize)
	c.skip(reserved)
	dataSize := c.length()
	c.skip(f.lengthSize) // offset to the head of the free list
	dataAddr := c.address()
	if c.err != nil {
		return localHeap{}, c.err
	}
	data := f.block(localHeapData, dataAddr, dataSize)
	return localHeap{data}, data.err
}

// stringAt returns the string that begins at an offset.
func (h localHeap) stringAt(offset int) (string, error) {
	c := h.data
	c.skip(offset)
	s := c.cString()
	return s, c.err
}

const (
	scratchPadSize    = 16 // the bytes that end a symbol table entry
	cacheTypeSoftLink = 2  // the scratch-pad begins with the heap offset of a soft link's target
)

// readSymbolTableNode collects the links in the node at an address.
func (r *groupReader) readSymbolTableNode(addr uint64, heap localHeap) error {
	f := r.f
	const prefixSize = 1 + 2 // reserved, number of symbols
	c := f.block(symbolTableNode, addr, prefixSize)
	c.skip(1)
	symbols := c.int(2)

	entrySize := f.lengthSize + f.offsetSize + 4 + 4 + scratchPadSize
	c = f.block(symbolTableNode, addr, prefixSize+symbols*entrySize)
	c.skip(prefixSize)
	for range symbols {
		l, err := readSymbolTableEntry(&c, heap)
		if err != nil {
			return err
		}
		if err := r.add(l); err != nil {
			return err
		}
	}
	return c.err
}

// readSymbolTableEntry reads the entry at c as a link.
func readSymbolTableEntry(c *cursor, heap localHeap) (link, error) {
	nameOffset := c.length()
	headerAddr := c.address()
	cacheType := c.int(4)
	c.skip(4) // reserved
	targetOffset := c.int(4)
	c.skip(scratchPadSize - 4)
	if c.err != nil {
		return link{}, c.err
	}

	name, err := heap.stringAt(nameOffset)
	if err != nil {
		return link{}, err
	}
	if cacheType != cacheTypeSoftLink {
		return link{name: name, typ: hardLink, addr: headerAddr}, nil
	}
	target, err := heap.stringAt(targetOffset)
	if err != nil {
		return link{}, err
	}
	return link{name: name, typ: softLink, target: target}, nil
}
