package collective

import (
	"context"
	"slices"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// AllReduce combines x over all ranks, in place.
func (c *Comm) AllReduce(ctx context.Context, x []byte, dtype tensor.DType, op reduce.Op) error {
	what := call{kind: allReduce, op: op, dtype: dtype, algorithm: c.algorithm, size: len(x)}
	k := reduce.For(dtype, op)
	if k != nil && c.algorithm == Auto && len(x) <= maxCarried {
		if err := c.open(ctx, what, x, k.Combine); err != nil {
			return err
		}
		c.finish(x, k)
		return nil
	}
	if err := c.open(ctx, what, nil, nil); err != nil {
		return err
	}
	switch _, err := c.kernel(); {
	case err != nil:
		return err
	case len(c.ring) == 1:
		return nil
	case c.algorithm == Ring:
		return c.ringAllReduce(x, c.ring, k)
	case c.algorithm == Halving:
		return c.halvingAllReduce(x, c.ring, k)
	case len(c.hosts) == 1:
		return c.directAllReduce(x, k)
	}
	return c.acrossHosts(x, k)
}

// finish turns x, which all ranks have been combined into, into the result.
func (c *Comm) finish(x []byte, k *reduce.Kernel) {
	if k.Divide != nil && len(c.ring) > 1 {
		k.Divide(x, len(c.ring))
	}
}

// acrossHosts reduces within each host first, so that a host's data crosses the network once.
func (c *Comm) acrossHosts(x []byte, k *reduce.Kernel) error {
	own := c.owned(x, c.place)
	if err := c.foldOnHost(own, func(i int) []byte { return c.owned(x, i) }, k); err != nil {
		return err
	}
	var err error
	if c.algorithm == Auto && halves(len(own), len(c.across)) {
		err = c.halvingAllReduce(own, c.across, k)
	} else if c.across != nil {
		err = c.ringAllReduce(own, c.across, k)
	}
	if err != nil {
		return err
	}
	for i, r := range c.local {
		if r != c.rank {
			c.mesh.Send(r, own)
			c.mesh.Recv(r, c.owned(x, i))
		}
	}
	return c.mesh.Wait()
}

// owned returns the part of x that the host's i-th rank reduces, which may be nothing.
func (c *Comm) owned(x []byte, i int) []byte {
	if i >= c.owners {
		return nil
	}
	return part(x, c.call.dtype.Size(), i, c.owners)
}

// directAllReduce is for one host. Ranks lend each part of x to its owner a chunk at a time. The owner combines
// them in rank order, and returns the result at once in the same buffers, while they are still in cache.
func (c *Comm) directAllReduce(x []byte, k *reduce.Kernel) error {
	size := c.mesh.Chunk()
	for at := 0; at < len(c.owned(x, c.owners-1)); at += size {
		own := chunk(c.owned(x, c.place), at, size)
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Send(r, chunk(c.owned(x, i), at, size))
				c.mesh.Borrow(r, len(own), nil)
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
		c.fold(own, c.local, 0, k.Combine)
		c.finish(own, k)
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Reply(r, own)
				c.mesh.Reclaim(r, chunk(c.owned(x, i), at, size))
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// chunk returns what x has of size bytes from at.
func chunk(x []byte, at, size int) []byte { return x[min(at, len(x)):min(at+size, len(x))] }

// ringAllReduce passes each part of x once around ranks to combine it, and again to copy it.
func (c *Comm) ringAllReduce(x []byte, ranks []int, k *reduce.Kernel) error {
	n, me := len(ranks), slices.Index(ranks, c.rank)
	next, prev := ranks[(me+1)%n], ranks[(me+n-1)%n]
	for step := range 2 * (n - 1) {
		out := part(x, c.call.dtype.Size(), (me-step+2*n)%n, n)
		in := part(x, c.call.dtype.Size(), (me-step-1+2*n)%n, n)
		if step == n-1 {
			c.finish(out, k)
		}
		c.mesh.Send(next, out)
		if step < n-1 {
			c.mesh.Combine(prev, in, k.Combine)
		} else {
			c.mesh.Recv(prev, in)
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}
