package hdf5

import "sort"

var (
	oldNode      = structure{"B-tree node", "TREE", false}
	treeHeader   = structure{"B-tree header", "BTHD\x00", true}
	internalNode = structure{"B-tree branch", "BTIN\x00", true}
	leafNode     = structure{"B-tree leaf", "BTLF\x00", true}
)

// A node1 is a node of a version-1 B-tree: each child's least key, followed by its address.
type node1 struct {
	level, count, stride int
	entries              cursor
}

// node1 reads a node. Its level must be below its parent's, so that no descent can loop.
func (f *File) node1(at uint64, kind, keySize, parentLevel int) (node1, error) {
	c := f.block(oldNode, at, 4)
	found := c.int(1)
	n := node1{level: c.int(1), count: c.int(2), stride: keySize + f.offsetSize}
	if c.err != nil {
		return n, c.err
	} else if found != kind || n.level >= parentLevel {
		return n, corrupt("the B-tree node at %d is of the wrong type or level", at)
	}
	n.entries = f.block(oldNode, at, 4+2*f.offsetSize+n.count*n.stride)
	n.entries.skip(4 + 2*f.offsetSize)
	return n, n.entries.err
}

const aboveAllLevels = 256

func (n node1) entry(i int) cursor {
	n.entries.skip(i * n.stride)
	return n.entries
}

// A tree2 is a version-2 B-tree, whose branches hold records too.
type tree2 struct {
	f           *File
	recordSize  int
	root        pointer2
	countSize   int   // the bytes that count a child's records
	pointerSize []int // in a node of each depth
}

type pointer2 struct {
	at           uint64
	count, depth int
}

func (f *File) tree2(at uint64) (*tree2, error) {
	c := f.block(treeHeader, at, 13+f.offsetSize+f.lengthSize)
	t := &tree2{f: f, pointerSize: []int{0}}
	c.skip(1)
	const framing = 10
	room := c.int(4) - framing
	t.recordSize, t.root.depth = c.int(2), c.int(2)
	c.skip(2)
	t.root.at, t.root.count = c.address(), c.int(2)
	if c.err != nil {
		return nil, c.err
	} else if t.recordSize == 0 || room < t.recordSize {
		return nil, corrupt("the B-tree at %d has no room for a record", at)
	}
	// The widths of a pointer's counts are not stored. They follow from the most records that can lie below it.
	most, totalSize := room/t.recordSize, 0
	t.countSize = bytesFor(most)
	for range t.root.depth {
		size := f.offsetSize + t.countSize + totalSize
		records := (room - size) / (t.recordSize + size)
		if records < 1 || most > 1<<62/(records+1) {
			return nil, corrupt("the B-tree at %d cannot be %d deep", at, t.root.depth)
		}
		most = (records+1)*most + records
		t.pointerSize, totalSize = append(t.pointerSize, size), bytesFor(most)
	}
	return t, nil
}

// node returns a node's records, which are followed by its pointers.
func (t *tree2) node(p pointer2) ([]byte, error) {
	s := internalNode
	if p.depth == 0 {
		s = leafNode
	}
	c := t.f.block(s, p.at, 1+p.count*t.recordSize+(p.count+1)*t.pointerSize[p.depth])
	c.skip(1)
	return c.b, c.err
}

func (t *tree2) record(node []byte, i int) cursor {
	return t.f.cursor("B-tree record", node[i*t.recordSize:][:t.recordSize])
}

func (t *tree2) child(node []byte, p pointer2, i int) pointer2 {
	c := t.f.cursor("B-tree pointer", node[p.count*t.recordSize+i*t.pointerSize[p.depth]:])
	return pointer2{c.address(), c.int(t.countSize), p.depth - 1}
}

// find returns the record for which compare, which tells how a record stands to the one sought, gives 0.
func (t *tree2) find(compare func(cursor) int) (record cursor, found bool, err error) {
	for p := t.root; p.at != undefined; {
		node, err := t.node(p)
		if err != nil {
			return record, false, err
		}
		i := sort.Search(p.count, func(i int) bool { return compare(t.record(node, i)) >= 0 })
		if i < p.count && compare(t.record(node, i)) == 0 {
			return t.record(node, i), true, nil
		} else if p.depth == 0 {
			break
		}
		p = t.child(node, p, i)
	}
	return record, false, nil
}

// each visits every record, in no particular order.
func (t *tree2) each(visit func(cursor) error) error {
	seen := map[uint64]bool{}
	for todo := []pointer2{t.root}; len(todo) > 0 && t.root.at != undefined; todo = todo[1:] {
		p := todo[0]
		if seen[p.at] {
			return corrupt("the B-tree node at %d is reached twice", p.at)
		}
		seen[p.at] = true
		node, err := t.node(p)
		for i := 0; err == nil && i < p.count; i++ {
			err = visit(t.record(node, i))
		}
		if err != nil {
			return err
		}
		for i := 0; p.depth > 0 && i <= p.count; i++ {
			todo = append(todo, t.child(node, p, i))
		}
	}
	return nil
}
