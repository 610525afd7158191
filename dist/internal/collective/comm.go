// Package collective holds the algorithms that ranks run together. They see bytes, a reduction's
// kernel and the placement of ranks on hosts, and nothing of the transport.
package collective

import (
	"bytes"
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// maxCarried is the longest payload that travels with the header.
const maxCarried = transport.MinChunk / 2

// A Comm runs one rank's collectives, one at a time. They allocate nothing but their results.
type Comm struct {
	layout
	mesh      *transport.Mesh
	algorithm Algorithm

	call     call
	message  []byte // the header and payload of the opening
	scratch  []byte // for fold
	partial  []byte
	to, from [][]byte // the pieces of the open call, by rank
	children []int
}

// New returns the Comm of a mesh.
func New(mesh *transport.Mesh, algorithm Algorithm) *Comm {
	c := &Comm{
		layout: newLayout(mesh.Rank(), mesh.Size(), mesh.Host), mesh: mesh, algorithm: algorithm,
		message: make([]byte, transport.MinChunk), children: make([]int, 0, 4),
		to: make([][]byte, mesh.Size()), from: make([][]byte, mesh.Size()),
	}
	if mesh.Size() > 1 {
		c.partial = make([]byte, partialSize)
	}
	if mesh.Size() > 2 {
		c.scratch = make([]byte, mesh.Chunk())
	}
	return c
}

// Barrier returns once every rank has called it.
func (c *Comm) Barrier(ctx context.Context) error { return c.open(ctx, call{kind: barrier}, nil, nil) }

// open starts every collective, and returns once all ranks are known to have made the same call.
// On the way it combines their payloads with f, and leaves the result in payload.
//
// Arguments are judged only after this. So if all ranks make one bad call, all get an error and the
// group survives; and a rank alone in its mistake does not leave the others waiting.
func (c *Comm) open(ctx context.Context, what call, payload []byte, f reduce.Func) error {
	c.call = what
	c.call.number = uint32(c.mesh.Begin(ctx, &c.call))
	if err := c.mesh.Check(); err != nil {
		return err
	}
	message := c.message[:headerSize+len(payload)]
	c.call.put(message)
	copy(message[headerSize:], payload)
	if err := c.exchange(message, f); err != nil {
		return err
	}
	copy(payload, message[headerSize:])
	return nil
}

// agree returns once every rank has come this far in the open collective.
func (c *Comm) agree() error { return c.exchange(c.message[:headerSize], nil) }

// exchange follows the same rounds whatever the call, so ranks that disagree still meet.
func (c *Comm) exchange(message []byte, f reduce.Func) error {
	header := message[:headerSize]
	for _, r := range c.rounds {
		for _, to := range r.to {
			c.mesh.Send(to, message)
		}
		for _, from := range r.from {
			if from != c.rank {
				c.mesh.Borrow(from, len(message), header)
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
		for _, from := range r.from {
			if from != c.rank && !bytes.HasPrefix(c.mesh.Borrowed(from), header) {
				return c.disagree(from, "called", &c.call, parseCall([headerSize]byte(c.mesh.Borrowed(from))))
			}
		}
		c.fold(message[headerSize:], r.from, headerSize, f)
		c.release(r.from)
	}
	return nil
}

// disagree breaks the group, in words that do not depend on which of the two ranks noticed.
func (c *Comm) disagree(other int, verb string, ours, theirs fmt.Stringer) error {
	a, b := c.rank, other
	if a > b {
		a, b, ours, theirs = b, a, theirs, ours
	}
	return c.mesh.Fail(fmt.Errorf("ranks disagree: %s %s %v, but %s %s %v", c.mesh.Name(a), verb, ours, c.mesh.Name(b), verb, theirs))
}

// fold sets own to the values of ranks, combined from left to right. This rank's is own,
// and another's is its loan, after skip bytes.
func (c *Comm) fold(own []byte, ranks []int, skip int, f reduce.Func) {
	if len(own) == 0 || len(ranks) == 0 {
		return
	}
	var total []byte
	spent := false // whether own has been read, and may be written
	for i, r := range ranks {
		value := own
		if r == c.rank {
			spent = true
		} else {
			value = c.mesh.Borrowed(r)[skip:]
		}
		if i == 0 {
			total = value
			continue
		}
		dst := own
		if !spent {
			dst = c.scratch[:len(own)]
		}
		f(dst, total, value)
		total = dst
	}
	if !spent {
		copy(own, total)
	}
}

func (c *Comm) release(ranks []int) {
	for _, r := range ranks {
		if r != c.rank {
			c.mesh.Release(r)
		}
	}
}

// payload returns n bytes where the opening keeps its payload, which spares it a copy.
func (c *Comm) payload(n int) []byte { return c.message[headerSize:][:n] }

func (c *Comm) isRank(r int) bool { return r >= 0 && r < c.mesh.Size() }

func (c *Comm) checkRoot() error {
	if !c.isRank(c.call.root) {
		return fmt.Errorf("dist: %v: expected a root from 0 to %d", &c.call, c.mesh.Size()-1)
	}
	return nil
}
