package collective

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// partialSize is how much of a result a rank gathers on behalf of another before it passes that on.
const partialSize = 128 << 10

// kernel returns the open call's reduction.
func (c *Comm) kernel() (*reduce.Kernel, error) {
	k := reduce.For(c.call.dtype, c.call.op)
	if k == nil {
		return nil, fmt.Errorf("dist: %v: there is no %v of %v", &c.call, c.call.op, c.call.dtype)
	}
	return k, nil
}

// Reduce combines x over all ranks into the root's. It only reads the others'.
func (c *Comm) Reduce(ctx context.Context, x []byte, dtype tensor.DType, op reduce.Op, root int) error {
	var carried []byte
	var combine reduce.Func
	if k := reduce.For(dtype, op); k != nil && len(x) <= maxSpread {
		carried, combine = append(c.payload(0), x...), k.Combine
	}
	if err := c.open(ctx, call{kind: reduceToRoot, op: op, dtype: dtype, root: root, size: len(x)}, carried, combine); err != nil {
		return err
	}
	k, err := c.kernel()
	if err == nil {
		err = c.checkRoot()
	}
	if err == nil && combine == nil {
		err = c.reduceUpTree(x, k, root)
	}
	if err == nil && c.rank == root {
		copy(x, carried)
		c.finish(x, k)
	}
	return err
}

// reduceUpTree runs a broadcast's tree backwards, so each host sends its sum once.
func (c *Comm) reduceUpTree(x []byte, k *reduce.Kernel, root int) error {
	parent, children := c.relatives(root, c.children)
	for at := 0; at < len(x); at += partialSize {
		sum := chunk(x, at, partialSize)
		if parent >= 0 && len(children) > 0 {
			sum = append(c.partial[:0], sum...)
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
	repeat(c.from, dst)
	return c.withPieces(ctx, call{kind: reduceScatter, op: op, dtype: dtype}, list(c.to, src), (*Comm).reduceByHost)
}

// reduceByHost combines each piece within each host, so that it leaves the host once. In turn d, a host works
// on the pieces of the host that lies d after it, with each of its ranks collecting one at a time.
func (c *Comm) reduceByHost() error {
	k, err := c.kernel()
	if err != nil {
		return err
	}
	longest := 0
	for _, piece := range c.to {
		longest = max(longest, len(piece))
	}
	for at := 0; at < longest; at += partialSize {
		for d := range c.hosts {
			for round := 0; round*c.owners < c.largestHost; round++ {
				if err := c.collect(k, at, d, round); err != nil {
					return err
				}
			}
		}
	}
	c.finish(c.from[c.rank], k)
	return nil
}

// collect is one round of reduceByHost, for the bytes from at on.
func (c *Comm) collect(k *reduce.Kernel, at, d, round int) error {
	sources, targets := c.hostAt(-d), c.hostAt(d)
	part := func(i int) []byte { return chunk(pieceOf(c.to, targets, round*len(c.local)+i), at, partialSize) }
	result, sum := chunk(c.from[c.rank], at, partialSize), c.partial
	if d == 0 {
		sum = result
	}
	sum = sum[:copy(sum, part(c.place))]
	if err := c.foldOnHost(sum, part, k); err != nil || d == 0 {
		return err
	}
	if len(sum) > 0 {
		c.mesh.Send(targets[round*len(c.local)+c.place], sum)
	}
	if c.place/len(sources) == round {
		c.mesh.Combine(sources[c.place%len(sources)], result, k.Combine)
	}
	return c.mesh.Wait()
}

// foldOnHost lends part(i) to the host's i-th rank, and combines into own, in rank order, what is lent to this one.
func (c *Comm) foldOnHost(own []byte, part func(i int) []byte, k *reduce.Kernel) error {
	longest, size := 0, c.mesh.Chunk()
	for i := range c.local {
		longest = max(longest, len(part(i)))
	}
	for at := 0; at < longest && len(c.local) > 1; at += size {
		sum := chunk(own, at, size)
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Send(r, chunk(part(i), at, size))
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
