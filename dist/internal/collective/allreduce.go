package collective

import (
	"context"
	"slices"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/internal/transport"
	"github.com/gaggle-ml/gaggle/tensor"
)

// maxInlineAllReduce is the longest array that an all-reduce sends as the payload of the header exchange.
const maxInlineAllReduce = transport.MinChunk / 2

// AllReduce combines x over all ranks, in place.
func (c *Comm) AllReduce(ctx context.Context, x []byte, dtype tensor.DType, op reduce.Op) error {
	next := call{kind: allReduce, op: op, dtype: dtype, algorithm: c.algorithm, size: len(x)}
	if k := reduce.For(dtype, op); k != nil && c.algorithm == Auto && len(x) <= maxInlineAllReduce {
		if err := c.begin(ctx, next, x, k.Combine); err != nil {
			return err
		}
		c.divideIfAvg(x, k)
		return nil
	}

	if err := c.begin(ctx, next, nil, nil); err != nil {
		return err
	}
	k, err := c.kernel()
	if err != nil {
		return err
	}
	switch {
	case len(c.all) == 1:
		return nil
	case c.algorithm == Ring:
		return c.ringAllReduce(x, c.all, k)
	case c.algorithm == Halving:
		return c.halvingAllReduce(x, c.all, k)
	case len(c.hosts) == 1:
		return c.directAllReduce(x, k)
	}
	return c.hierarchicalAllReduce(x, k)
}

// ownedPart returns the part of x that the host's i-th rank owns, which may be nothing.
func (c *Comm) ownedPart(x []byte, i int) []byte {
	if i >= c.owners {
		return nil
	}
	return part(x, c.call.dtype.Size(), i, c.owners)
}

// directAllReduce is the all-reduce of one host, where each rank owns one part of x.
//
// It works through all parts at once, a chunk at a time, in two steps for each chunk. In the first, every rank sends
// each owner the chunk of that owner's part. The owner combines these in rank order, straight out of the links'
// buffers. In the second, it replies with the result, which in shared memory goes into those same buffers while they
// are still in cache.
func (c *Comm) directAllReduce(x []byte, k *reduce.Kernel) error {
	size := c.mesh.Chunk()
	longest := len(c.ownedPart(x, c.owners-1))
	for offset := 0; offset < longest; offset += size {
		own := chunk(c.ownedPart(x, c.localIndex), offset, size)
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Send(r, chunk(c.ownedPart(x, i), offset, size))
				c.mesh.Borrow(r, len(own), nil)
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}

		c.fold(own, c.local, 0, k.Combine)
		c.divideIfAvg(own, k)

		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Reply(r, own)
				c.mesh.RecvReply(r, chunk(c.ownedPart(x, i), offset, size))
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// hierarchicalAllReduce is the all-reduce of several hosts. Only a host's total crosses the network,
// and not the array of each of its ranks.
//
// First each host reduces every part onto its owner. Then the owners of the same part, one on each host, all-reduce it
// among themselves, by a ring or by halving. Last, each owner sends its part to the other ranks of its host.
func (c *Comm) hierarchicalAllReduce(x []byte, k *reduce.Kernel) error {
	own := c.ownedPart(x, c.localIndex)
	partFor := func(i int) []byte { return c.ownedPart(x, i) }
	if err := c.reduceScatterOnHost(own, partFor, k); err != nil {
		return err
	}

	if err := c.allReduceAmongOwners(own, k); err != nil {
		return err
	}

	for i, r := range c.local {
		if r != c.rank {
			c.mesh.Send(r, own)
			c.mesh.Recv(r, c.ownedPart(x, i))
		}
	}
	return c.mesh.Wait()
}

// allReduceAmongOwners all-reduces this rank's part, if it owns one, with its owners on the other hosts.
func (c *Comm) allReduceAmongOwners(own []byte, k *reduce.Kernel) error {
	switch {
	case c.coOwners == nil:
		return nil
	case c.algorithm == Auto && preferHalving(len(own), len(c.coOwners)):
		return c.halvingAllReduce(own, c.coOwners, k)
	}
	return c.ringAllReduce(own, c.coOwners, k)
}

// ringAllReduce all-reduces x among n ranks, in 2(n-1) steps that each move one of its n parts.
//
// In every step a rank sends a part to the next rank of the ring, and receives the part before it from the previous
// rank, which is the one that it will send in the next step. For n-1 steps it combines what it receives with its own
// values, after which it holds one part that all ranks have gone into. For n-1 more it copies what it receives, which
// takes each finished part all the way around.
func (c *Comm) ringAllReduce(x []byte, ranks []int, k *reduce.Kernel) error {
	n := len(ranks)
	self := slices.Index(ranks, c.rank)
	next, previous := ranks[(self+1)%n], ranks[(self+n-1)%n]
	elementSize := c.call.dtype.Size()

	for step := range 2 * (n - 1) {
		// Adding 2n keeps the indices from going negative.
		out := part(x, elementSize, (self-step+2*n)%n, n)
		in := part(x, elementSize, (self-step-1+2*n)%n, n)
		if step == n-1 {
			c.divideIfAvg(out, k) // this is the part that this rank finished
		}

		c.mesh.Send(next, out)
		if step < n-1 {
			c.mesh.Combine(previous, in, k.Combine)
		} else {
			c.mesh.Recv(previous, in)
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}
