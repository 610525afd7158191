// Package collective holds the algorithms that ranks run together. They see bytes, a reduction's
// kernel and the placement of ranks on hosts, and never which transport joins two ranks.
//
// Every collective starts with the header exchange of header.go, which checks that all ranks made the same call, and
// combines a short payload on the way. That is all that a barrier or a short array needs. The others go on in steps:
// each queues transfers on the [transport.Mesh], and then waits for them.
//
// Three words name runs of bytes. A piece is what a caller gives to one rank or expects from one, as in a gather.
// A part is one of n nearly equal runs of an array. A chunk is as much of either as one step handles.
//
// The order in which values are combined decides the bits of a floating-point result, so it must not change.
package collective

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// A Comm runs one rank's collectives, one at a time. Those on slices allocate nothing.
type Comm struct {
	layout
	mesh      *transport.Mesh
	algorithm Algorithm

	call     call     // the collective in progress
	to, from [][]byte // its pieces: what this rank sends to each rank, and what it receives from each

	// These buffers are reused by every call.
	exchanged []byte // the header and payload of the header exchange
	scratch   []byte // fold's running total
	partial   []byte // a partial result that this rank will pass on
	children  []int  // this rank's children in a tree
}

// New returns the Comm of a mesh.
func New(mesh *transport.Mesh, algorithm Algorithm) *Comm {
	size := mesh.Size()
	c := &Comm{
		layout:    newLayout(mesh.Rank(), size, mesh.Host),
		mesh:      mesh,
		algorithm: algorithm,
		to:        make([][]byte, size),
		from:      make([][]byte, size),
		exchanged: make([]byte, transport.MinChunk),
		children:  make([]int, 0, maxChildren),
	}
	if size > 1 {
		c.partial = make([]byte, partialSize)
	}
	if size > 2 { // with two ranks, fold never needs it
		c.scratch = make([]byte, mesh.Chunk())
	}
	return c
}

// Barrier returns once every rank has called it.
func (c *Comm) Barrier(ctx context.Context) error { return c.begin(ctx, call{kind: barrier}, nil, nil) }

// fold sets own to the values of ranks, combined by f from left to right. This rank's value is own,
// and another's is what was borrowed from it, after skip bytes. This rank need not be among ranks.
func (c *Comm) fold(own []byte, ranks []int, skip int, f reduce.Func) {
	if len(own) == 0 || len(ranks) == 0 {
		return
	}
	var total []byte
	reachedOwn := false // until then own must not be overwritten, so the total goes to scratch
	for i, r := range ranks {
		value := own
		if r == c.rank {
			reachedOwn = true
		} else {
			value = c.mesh.Borrowed(r)[skip:]
		}
		if i == 0 {
			total = value
			continue
		}

		dst := own
		if !reachedOwn {
			dst = c.scratch[:len(own)]
		}
		f(dst, total, value)
		total = dst
	}
	if !reachedOwn {
		copy(own, total)
	}
}

// release gives up what was borrowed from the others among ranks.
func (c *Comm) release(ranks []int) {
	for _, r := range ranks {
		if r != c.rank {
			c.mesh.Release(r)
		}
	}
}

// kernel returns the current call's reduction, or an error if its type has no such operation.
func (c *Comm) kernel() (*reduce.Kernel, error) {
	k := reduce.For(c.call.dtype, c.call.op)
	if k == nil {
		return nil, fmt.Errorf("dist: %v: there is no %v of %v", &c.call, c.call.op, c.call.dtype)
	}
	return k, nil
}

// divideIfAvg turns x, which holds the combination of all ranks, into the result. Only an average needs that.
func (c *Comm) divideIfAvg(x []byte, k *reduce.Kernel) {
	if k.Divide != nil && len(c.all) > 1 {
		k.Divide(x, len(c.all))
	}
}

func (c *Comm) isRank(r int) bool { return r >= 0 && r < c.mesh.Size() }

// checkRoot returns an error if the current call's root is no rank.
func (c *Comm) checkRoot() error {
	if !c.isRank(c.call.root) {
		return fmt.Errorf("dist: %v: expected a root from 0 to %d", &c.call, c.mesh.Size()-1)
	}
	return nil
}
