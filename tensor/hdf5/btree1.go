package hdf5

var btree1Block = blockType{name: "B-tree node", signature: "TREE"}

// The node types of a version-1 B-tree.
const (
	groupNodeType = 0
	chunkNodeType = 1
)

// aboveAllLevels stands for the level of a root's parent. A level is stored in one byte.
const aboveAllLevels = 256

// A btree1Node is a node of a version-1 B-tree. Each entry is a key followed by a child's address. The children of
// level 0 are the things indexed: symbol table nodes, or chunks.
type btree1Node struct {
	level       int
	entriesUsed int
	entrySize   int
	entries     cursor
}

// readBTree1Node reads the node at an address. Its level must be below its parent's, so that no descent can loop.
func (f *File) readBTree1Node(addr uint64, nodeType, keySize, parentLevel int) (btree1Node, error) {
	const prefixSize = 1 + 1 + 2 // node type, node level, entries used
	n := btree1Node{entrySize: keySize + f.offsetSize}
	c := f.block(btree1Block, addr, prefixSize)
	foundType := c.int(1)
	n.level = c.int(1)
	n.entriesUsed = c.int(2)
	if c.err != nil {
		return n, c.err
	}
	if foundType != nodeType || n.level >= parentLevel {
		return n, corrupt("the B-tree node at %d is of the wrong type or level", addr)
	}

	headerSize := prefixSize + 2*f.offsetSize // with the addresses of the left and right siblings
	n.entries = f.block(btree1Block, addr, headerSize+n.entriesUsed*n.entrySize)
	n.entries.skip(headerSize)
	return n, n.entries.err
}

// entry returns a cursor at the key of the ith entry.
func (n btree1Node) entry(i int) cursor {
	c := n.entries
	c.skip(i * n.entrySize)
	return c
}
