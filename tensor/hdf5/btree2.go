package hdf5

import "sort"

var (
	btree2Header   = blockType{name: "B-tree header", signature: "BTHD\x00", checksummed: true}
	btree2Internal = blockType{name: "B-tree branch", signature: "BTIN\x00", checksummed: true}
	btree2Leaf     = blockType{name: "B-tree leaf", signature: "BTLF\x00", checksummed: true}
)

// btree2TypeSize is the size of the field "type", which follows the signature of a header or a node.
const btree2TypeSize = 1

// A btree2 is a version-2 B-tree. Every node holds sorted records of one size. An internal node with n records
// follows them with n+1 pointers to its children.
type btree2 struct {
	f            *File
	recordSize   int
	root         btree2Pointer
	countSize    int   // the bytes in a pointer's field "number of records in child node"
	pointerSizes []int // the bytes in a whole pointer, by the depth of the node that holds it
}

// A btree2Pointer is what is needed to read a node.
type btree2Pointer struct {
	addr    uint64
	records int
	depth   int // 0 for a leaf
}

// openBTree2 reads the tree's header at an address.
func (f *File) openBTree2(addr uint64) (*btree2, error) {
	const fixedFieldsSize = 13 // those that are neither addresses nor lengths
	t := &btree2{f: f, pointerSizes: []int{0}}
	c := f.block(btree2Header, addr, fixedFieldsSize+f.offsetSize+f.lengthSize)
	c.skip(btree2TypeSize)
	nodeSize := c.int(4)
	t.recordSize = c.int(2)
	t.root.depth = c.int(2)
	c.skip(1 + 1) // split percent, merge percent
	t.root.addr = c.address()
	t.root.records = c.int(2)
	if c.err != nil {
		return nil, c.err
	}
	room := nodeSize - btree2Leaf.overhead() - btree2TypeSize // for records and pointers
	if t.recordSize == 0 || room < t.recordSize {
		return nil, corrupt("the B-tree at %d has no room for a record", addr)
	}

	// A pointer is a child's address, the number of records in the child, and, unless the child is a leaf, the total
	// in its subtree. The widths of the two counts are not stored: each is the least that holds the greatest
	// possible value. So they are worked out from the leaves upwards.
	maxSubtree := room / t.recordSize
	t.countSize = bytesFor(maxSubtree)
	totalSize := 0
	for range t.root.depth {
		pointerSize := f.offsetSize + t.countSize + totalSize
		maxRecords := (room - pointerSize) / (t.recordSize + pointerSize)
		if maxRecords < 1 || maxSubtree > maxProduct/(maxRecords+1) {
			return nil, corrupt("the B-tree at %d cannot be %d deep", addr, t.root.depth)
		}
		t.pointerSizes = append(t.pointerSizes, pointerSize)
		maxSubtree = (maxRecords+1)*maxSubtree + maxRecords
		totalSize = bytesFor(maxSubtree)
	}
	return t, nil
}

// readNode returns the bytes of a node's records, followed by those of its pointers.
func (t *btree2) readNode(p btree2Pointer) ([]byte, error) {
	typ := btree2Internal
	if p.depth == 0 {
		typ = btree2Leaf
	}
	size := p.records*t.recordSize + (p.records+1)*t.pointerSizes[p.depth]
	c := t.f.block(typ, p.addr, btree2TypeSize+size)
	c.skip(btree2TypeSize)
	return c.b, c.err
}

// record returns a cursor over a node's ith record.
func (t *btree2) record(node []byte, i int) cursor {
	return t.f.cursor("B-tree record", node[i*t.recordSize:][:t.recordSize])
}

// child returns the ith pointer of the node that was read through p.
func (t *btree2) child(node []byte, p btree2Pointer, i int) btree2Pointer {
	offset := p.records*t.recordSize + i*t.pointerSizes[p.depth]
	c := t.f.cursor("B-tree pointer", node[offset:])
	addr := c.address()
	records := c.int(t.countSize)
	return btree2Pointer{addr: addr, records: records, depth: p.depth - 1}
}

// find returns the record for which compare gives 0. For a record that sorts before the one sought, compare must
// give a negative number, and for one after it, a positive number.
func (t *btree2) find(compare func(record cursor) int) (record cursor, found bool, err error) {
	for p := t.root; p.addr != undefined; {
		node, err := t.readNode(p)
		if err != nil {
			return cursor{}, false, err
		}
		i := sort.Search(p.records, func(i int) bool { return compare(t.record(node, i)) >= 0 })
		if i < p.records && compare(t.record(node, i)) == 0 {
			return t.record(node, i), true, nil
		}
		if p.depth == 0 {
			break
		}
		p = t.child(node, p, i)
	}
	return cursor{}, false, nil
}

// each visits every record, in no particular order, and stops at the first error.
func (t *btree2) each(visit func(record cursor) error) error {
	if t.root.addr == undefined {
		return nil
	}
	seen := map[uint64]bool{}
	for queue := []btree2Pointer{t.root}; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		if seen[p.addr] {
			return corrupt("the B-tree node at %d is reached twice", p.addr)
		}
		seen[p.addr] = true

		node, err := t.readNode(p)
		if err != nil {
			return err
		}
		for i := range p.records {
			if err := visit(t.record(node, i)); err != nil {
				return err
			}
		}
		if p.depth > 0 {
			for i := range p.records + 1 {
				queue = append(queue, t.child(node, p, i))
			}
		}
	}
	return nil
}
