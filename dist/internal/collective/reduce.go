package collective

import (
	"context"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// partialSize is how much of a result a rank combines on behalf of another before it passes that on.
const partialSize = 128 << 10

// Reduce combines x over all ranks into the root's. It only reads the others'.
func (c *Comm) Reduce(ctx context.Context, x []byte, dtype tensor.DType, op reduce.Op, root int) error {
	// A short array is all-reduced as the payload of the header exchange. That works on a copy, which the root keeps.
	var payload []byte
	var combine reduce.Func
	if k := reduce.For(dtype, op); k != nil && len(x) <= maxInlineRooted {
		payload = append(c.payloadBuffer(0), x...)
		combine = k.Combine
	}

	next := call{kind: reduceToRoot, op: op, dtype: dtype, root: root, size: len(x)}
	if err := c.begin(ctx, next, payload, combine); err != nil {
		return err
	}
	k, err := c.kernel()
	if err != nil {
		return err
	}
	if err := c.checkRoot(); err != nil {
		return err
	}

	if combine == nil {
		if err := c.treeReduce(x, k, root); err != nil {
			return err
		}
	}
	if c.rank == root {
		copy(x, payload)
		c.divideIfAvg(x, k)
	}
	return nil
}

// treeReduce runs a broadcast's tree backwards, a chunk at a time. A rank combines its children's chunks into its own,
// and sends that sum to its parent. So each host sends its total once.
func (c *Comm) treeReduce(x []byte, k *reduce.Kernel, root int) error {
	parent, children := c.treeLinks(root, c.children)
	for offset := 0; offset < len(x); offset += partialSize {
		sum := chunk(x, offset, partialSize)
		if parent >= 0 && len(children) > 0 {
			sum = append(c.partial[:0], sum...) // only the root's x may change
		}

		for _, child := range children { // one at a time, which fixes the order of the sum
			c.mesh.Combine(child, sum, k.Combine)
			if err := c.mesh.Wait(); err != nil {
				return err
			}
		}
		if parent >= 0 {
			c.mesh.Send(parent, sum)
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// ReduceScatter sets rank r's dst to src[r] combined over all ranks. It only reads src.
func (c *Comm) ReduceScatter(ctx context.Context, dst []byte, src [][]byte, dtype tensor.DType, op reduce.Op) error {
	copy(c.to, src)
	fill(c.from, dst)
	return c.runWithPieces(ctx, call{kind: reduceScatter, op: op, dtype: dtype}, len(src), (*Comm).reduceScatterByHost)
}

// reduceScatterByHost combines each piece within each host first, so that it leaves the host once.
//
// It takes partialSize bytes of every piece at a time. For each shift from 0 up, a host works on the pieces that are
// bound for the host that lies shift places after it. Each of its ranks collects the host's total of one such piece,
// and sends that to the piece's rank, which combines it into its result. If the target host has more ranks than this
// one, that takes several rounds. So a result is its own host's total, combined with those of the hosts before it,
// nearest first.
func (c *Comm) reduceScatterByHost() error {
	k, err := c.kernel()
	if err != nil {
		return err
	}

	longest := 0
	for _, piece := range c.to {
		longest = max(longest, len(piece))
	}
	rounds := (c.largestHost + c.owners - 1) / c.owners // enough for the smallest host to serve the largest

	for offset := 0; offset < longest; offset += partialSize {
		for shift := range c.hosts {
			for round := range rounds {
				if err := c.reduceScatterRound(k, offset, shift, round); err != nil {
					return err
				}
			}
		}
	}
	c.divideIfAvg(c.from[c.rank], k)
	return nil
}

// reduceScatterRound is one round of reduceScatterByHost.
func (c *Comm) reduceScatterRound(k *reduce.Kernel, offset, shift, round int) error {
	sources, targets := c.hostAt(-shift), c.hostAt(shift)
	result := chunk(c.from[c.rank], offset, partialSize)

	// This host's i-th rank collects the piece of targets[first+i], if there is such a rank.
	first := round * len(c.local)
	chunkFor := func(i int) []byte { return chunk(pieceOf(c.to, targets, first+i), offset, partialSize) }

	sum := c.partial
	if shift == 0 {
		sum = result // the piece is this rank's own
	}
	n := copy(sum, chunkFor(c.localIndex))
	sum = sum[:n]
	if err := c.reduceScatterOnHost(sum, chunkFor, k); err != nil {
		return err
	}
	if shift == 0 {
		return nil
	}

	if len(sum) > 0 {
		c.mesh.Send(targets[first+c.localIndex], sum)
	}
	// By the same rule, one rank of the source host collects this rank's piece, in one of the rounds.
	if round == c.localIndex/len(sources) {
		c.mesh.Combine(sources[c.localIndex%len(sources)], result, k.Combine)
	}
	return c.mesh.Wait()
}

// reduceScatterOnHost sends dataFor(i) to the host's i-th rank, a chunk at a time. It combines own, which holds this
// rank's values, with what the others send to this one, in rank order, and leaves the result in own.
func (c *Comm) reduceScatterOnHost(own []byte, dataFor func(i int) []byte, k *reduce.Kernel) error {
	if len(c.local) == 1 {
		return nil
	}
	longest := 0
	for i := range c.local {
		longest = max(longest, len(dataFor(i)))
	}

	size := c.mesh.Chunk()
	for offset := 0; offset < longest; offset += size {
		sum := chunk(own, offset, size)
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Send(r, chunk(dataFor(i), offset, size))
				c.mesh.Borrow(r, len(sum), nil)
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
		if len(sum) > 0 {
			c.fold(sum, c.local, 0, k.Combine)
			c.release(c.local)
		}
	}
	return nil
}
