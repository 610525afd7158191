package collective

import (
	"math/bits"
	"slices"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
)

// ringPiece is the least that a step of a ring should move. Below it, the steps cost more than the bytes.
const ringPiece = 256 << 10

// halves reports whether n ranks reduce size bytes sooner by halving than around a ring.
func halves(size, n int) bool { return n >= 4 && size/n < ringPiece }

// halvingAllReduce pairs ranks ever closer, each keeping half of what it had to reduce, and then retraces
// those steps to share the results. Ranks beyond a power of two have a partner act for them.
func (c *Comm) halvingAllReduce(x []byte, ranks []int, k *reduce.Kernel) error {
	me, n := slices.Index(ranks, c.rank), 1<<(bits.Len(uint(len(ranks)))-1)
	if me >= n {
		c.mesh.Send(ranks[me-n], x)
		if err := c.mesh.Wait(); err != nil {
			return err
		}
		c.mesh.Recv(ranks[me-n], x)
		return c.mesh.Wait()
	}
	acts := me+n < len(ranks)
	if acts {
		c.mesh.Combine(ranks[me+n], x, k.Combine)
	}
	err := c.mesh.Wait()
	if err == nil {
		err = c.halve(x, ranks, me, n/2, k)
	}
	if err != nil || !acts {
		return err
	}
	c.mesh.Send(ranks[me+n], x)
	return c.mesh.Wait()
}

func (c *Comm) halve(x []byte, ranks []int, me, distance int, k *reduce.Kernel) error {
	if distance == 0 {
		c.finish(x, k)
		return nil
	}
	partner, side := ranks[me^distance], min(me&distance, 1)
	mine, theirs := part(x, c.call.dtype.Size(), side, 2), part(x, c.call.dtype.Size(), 1-side, 2)
	c.mesh.Send(partner, theirs)
	c.mesh.Combine(partner, mine, k.Combine)
	if err := c.mesh.Wait(); err != nil {
		return err
	}
	if err := c.halve(mine, ranks, me, distance/2, k); err != nil {
		return err
	}
	c.mesh.Send(partner, mine)
	c.mesh.Recv(partner, theirs)
	return c.mesh.Wait()
}
