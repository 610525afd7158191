package collective

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A kind says which collective a call is. The values cross the wire.
type kind uint8

const (
	barrier kind = iota + 1
	allReduce
	broadcast
	scatterRows
	gatherRows
	reduceToRoot
	allGather
	gather
	scatter
	reduceScatter
	allToAll
	broadcastTensor
)

// kinds says what each collective is called, and which of a call's fields it uses.
var kinds = map[kind]struct {
	name                          string
	typed, sized, reduces, rooted bool // dtype, size, op and root, in that order
}{
	barrier:     {name: "Barrier"},
	allReduce:   {name: "AllReduce", typed: true, sized: true, reduces: true},
	broadcast:   {name: "Broadcast", typed: true, sized: true, rooted: true},
	scatterRows: {name: "ScatterRows", rooted: true},
	gatherRows:  {name: "GatherRows", rooted: true},

	reduceToRoot:    {name: "Reduce", typed: true, sized: true, reduces: true, rooted: true},
	allGather:       {name: "AllGather", typed: true},
	gather:          {name: "Gather", typed: true, rooted: true},
	scatter:         {name: "Scatter", typed: true, rooted: true},
	reduceScatter:   {name: "ReduceScatter", typed: true, reduces: true},
	allToAll:        {name: "AllToAll", typed: true},
	broadcastTensor: {name: "BroadcastTensor", rooted: true},
}

// An Algorithm is a way to run an all-reduce.
type Algorithm uint8

// The algorithms. Their numbers cross the wire.
const (
	Auto Algorithm = iota
	Direct
	Ring
	Halving
)

func (a Algorithm) String() string {
	if a > Halving {
		return fmt.Sprintf("algorithm(%d)", uint8(a))
	}
	return [...]string{"auto", "direct", "ring", "halving"}[a]
}

// headerSize is the length of an encoded call. A packet of shared memory holds 56 bytes in its own cache line,
// so 32 bytes of payload fit there too.
const headerSize = 24

// A call is all that the ranks must agree on about a collective.
type call struct {
	kind      kind
	op        reduce.Op
	dtype     tensor.DType
	algorithm Algorithm
	number    uint32 // how many collectives the group has begun, with this one
	root      int
	size      int // in bytes
}

// putHeader encodes c into the first headerSize bytes of b.
func (c *call) putHeader(b []byte) {
	b[0] = byte(c.kind)
	b[1] = byte(c.op)
	b[2] = byte(c.dtype)
	b[3] = byte(c.algorithm)
	binary.LittleEndian.PutUint32(b[4:], c.number)
	binary.LittleEndian.PutUint64(b[8:], uint64(c.root))
	binary.LittleEndian.PutUint64(b[16:], uint64(c.size))
}

// parseHeader decodes any bytes at all, since its result only goes into an error.
func parseHeader(b [headerSize]byte) *call {
	return &call{
		kind:      kind(b[0]),
		op:        reduce.Op(b[1]),
		dtype:     tensor.DType(b[2]),
		algorithm: Algorithm(b[3]),
		number:    binary.LittleEndian.Uint32(b[4:]),
		root:      int(binary.LittleEndian.Uint64(b[8:])),
		size:      int(binary.LittleEndian.Uint64(b[16:])),
	}
}

// String describes the call, as in "AllReduce(float32[10], sum) #5".
func (c *call) String() string {
	k, ok := kinds[c.kind]
	if !ok {
		return fmt.Sprintf("unknown collective %d", c.kind)
	}

	var args []string
	if k.sized {
		length := c.size / max(c.dtype.Size(), 1) // a peer may name an unknown type, whose size is 0
		args = append(args, fmt.Sprintf("%v[%d]", c.dtype, length))
	} else if k.typed {
		args = append(args, c.dtype.String())
	}
	if k.reduces {
		args = append(args, c.op.String())
	}
	if k.rooted {
		args = append(args, fmt.Sprint("root ", c.root))
	}
	if c.algorithm != Auto {
		args = append(args, c.algorithm.String())
	}
	return fmt.Sprintf("%s(%s) #%d", k.name, strings.Join(args, ", "), c.number)
}
