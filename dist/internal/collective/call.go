package collective

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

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
	typed, sized, reduces, rooted bool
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

// headerSize leaves room for 32 bytes of payload in the header's cache line.
const headerSize = 24

// A call is all that the ranks must agree on about a collective.
type call struct {
	kind      kind
	op        reduce.Op
	dtype     tensor.DType
	algorithm Algorithm
	number    uint32
	root      int
	size      int // in bytes
}

func (c *call) put(b []byte) {
	b[0], b[1], b[2], b[3] = byte(c.kind), byte(c.op), byte(c.dtype), byte(c.algorithm)
	binary.LittleEndian.PutUint32(b[4:], c.number)
	binary.LittleEndian.PutUint64(b[8:], uint64(c.root))
	binary.LittleEndian.PutUint64(b[16:], uint64(c.size))
}

func parseCall(b [headerSize]byte) *call {
	le := binary.LittleEndian
	return &call{
		kind(b[0]), reduce.Op(b[1]), tensor.DType(b[2]), Algorithm(b[3]),
		le.Uint32(b[4:]), int(le.Uint64(b[8:])), int(le.Uint64(b[16:])),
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
		args = append(args, fmt.Sprintf("%v[%d]", c.dtype, c.size/max(c.dtype.Size(), 1)))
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
