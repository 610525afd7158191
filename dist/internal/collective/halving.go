package collective

import (
	"math/bits"
	"slices"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
)

// minRingStep is the fewest bytes that a step of a ring should move. Below it, the steps cost more than the bytes.
const minRingStep = 256 << 10

// preferHalving reports whether n ranks all-reduce size bytes sooner by halving than around a ring.
func preferHalving(size, n int) bool { return n >= 4 && size/n < minRingStep }

// halvingAllReduce all-reduces x among ranks by recursive halving and doubling, in a logarithmic number of steps.
//
// Two partners each send the other one half of x, and combine what they receive into the half that they keep. Each
// repeats this on that half with a partner half as far away, until it holds a run that all ranks have gone into. Then
// they retrace those steps, swapping finished runs that double in length, until each has the whole result.
//
// That needs a power of two of ranks. Each rank beyond the largest such number, n, first hands its array to
// the rank n places before it, its proxy, and at the end gets the result back from it.
func (c *Comm) halvingAllReduce(x []byte, ranks []int, k *reduce.Kernel) error {
	self := slices.Index(ranks, c.rank)
	n := 1 << (bits.Len(uint(len(ranks))) - 1)
	if self >= n {
		proxy := ranks[self-n]
		c.mesh.Send(proxy, x)
		if err := c.mesh.Wait(); err != nil {
			return err
		}
		c.mesh.Recv(proxy, x)
		return c.mesh.Wait()
	}

	isProxy := self+n < len(ranks)
	if !isProxy {
		return c.halveAndDouble(x, ranks, self, n/2, k)
	}

	extra := ranks[self+n]
	c.mesh.Combine(extra, x, k.Combine)
	if err := c.mesh.Wait(); err != nil {
		return err
	}
	if err := c.halveAndDouble(x, ranks, self, n/2, k); err != nil {
		return err
	}
	c.mesh.Send(extra, x)
	return c.mesh.Wait()
}

// halveAndDouble all-reduces x with the partner at distance, which is a power of two, and with all nearer ones.
// self is this rank's index in ranks.
func (c *Comm) halveAndDouble(x []byte, ranks []int, self, distance int, k *reduce.Kernel) error {
	if distance == 0 {
		c.divideIfAvg(x, k)
		return nil
	}

	// The partner with the lower index keeps the first half.
	partner := ranks[self^distance]
	kept := part(x, c.call.dtype.Size(), 0, 2)
	given := x[len(kept):]
	if self&distance != 0 {
		kept, given = given, kept
	}

	c.mesh.Send(partner, given)
	c.mesh.Combine(partner, kept, k.Combine)
	if err := c.mesh.Wait(); err != nil {
		return err
	}

	if err := c.halveAndDouble(kept, ranks, self, distance/2, k); err != nil {
		return err
	}

	c.mesh.Send(partner, kept)
	c.mesh.Recv(partner, given)
	return c.mesh.Wait()
}
