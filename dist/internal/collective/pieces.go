package collective

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor"
)

// In these collectives, a rank has a piece for some ranks and expects one from some, each of any length.
// Comm.to and Comm.from list them by rank, whichever way they then travel.

// Gather puts each rank's src in the root's dst.
func (c *Comm) Gather(ctx context.Context, dst [][]byte, src []byte, dtype tensor.DType, root int) error {
	if c.isRank(root) {
		c.to[root] = src
	}
	count := len(c.from)
	if c.rank == root {
		count = list(c.from, dst)
	}
	return c.withPieces(ctx, call{kind: gather, dtype: dtype, root: root}, count, (*Comm).sendDirectly)
}

// Scatter gives each rank its piece of the root's src.
func (c *Comm) Scatter(ctx context.Context, dst []byte, src [][]byte, dtype tensor.DType, root int) error {
	if c.isRank(root) {
		c.from[root] = dst
	}
	count := len(c.to)
	if c.rank == root {
		count = list(c.to, src)
	}
	return c.withPieces(ctx, call{kind: scatter, dtype: dtype, root: root}, count, (*Comm).sendDirectly)
}

// AllToAll sends src[r] to rank r, and receives dst[r] from it.
func (c *Comm) AllToAll(ctx context.Context, dst, src [][]byte, dtype tensor.DType) error {
	count := list(c.from, dst)
	if n := list(c.to, src); n != len(c.to) {
		count = n
	}
	return c.withPieces(ctx, call{kind: allToAll, dtype: dtype}, count, (*Comm).sendDirectly)
}

// AllGather puts each rank's src in every rank's dst.
func (c *Comm) AllGather(ctx context.Context, dst [][]byte, src []byte, dtype tensor.DType) error {
	repeat(c.to, src)
	return c.withPieces(ctx, call{kind: allGather, dtype: dtype}, list(c.from, dst), (*Comm).shareByHost)
}

// list copies pieces, and returns how many were given.
func list(dst, pieces [][]byte) int {
	copy(dst, pieces)
	return len(pieces)
}

func repeat(dst [][]byte, piece []byte) {
	for r := range dst {
		dst[r] = piece
	}
}

// withPieces opens a collective, and moves its pieces if every rank gave the right count and all lengths agree.
//
// The lengths are checked at no cost in steps. Each rank adds a hash of what it sends, and takes away a hash of
// what it expects. The opening sums these, and only if they fail to cancel is the pair at fault looked for.
func (c *Comm) withPieces(ctx context.Context, what call, count int, move func(*Comm) error) error {
	defer clear(c.to)
	defer clear(c.from)
	var balance, miscounts uint64
	for r := range c.to {
		balance += pieceHash(c.rank, r, len(c.to[r])) - pieceHash(r, c.rank, len(c.from[r]))
	}
	if count != len(c.to) {
		miscounts = 1
	}
	le := binary.LittleEndian
	sums := le.AppendUint64(le.AppendUint64(c.payload(0), balance), miscounts)
	if err := c.open(ctx, what, sums, reduce.For(tensor.U64, reduce.Sum).Combine); err != nil {
		return err
	}
	if err := c.checkRoot(); err != nil {
		return err
	}
	switch balance, all := le.Uint64(sums), le.Uint64(sums[8:]); {
	case all == uint64(len(c.to)):
		return fmt.Errorf("dist: %v: expected %d pieces, one for each rank, found %d", &c.call, len(c.to), count)
	case miscounts > 0:
		return c.mesh.Fail(fmt.Errorf("%s gave %v %d pieces: expected %d, one for each rank", c.mesh.Name(c.rank), &c.call, count, len(c.to)))
	case all > 0:
		return c.agree() // which ends with that rank's failure
	case balance != 0:
		return c.findMismatch()
	}
	return move(c)
}

func pieceHash(from, to, size int) uint64 { return mix.Key(uint64(from)<<32|uint64(to), uint64(size)) }

// findMismatch breaks the group, naming a sender and a receiver that differ on a length.
func (c *Comm) findMismatch() error {
	sizes := make([][8]byte, len(c.to))
	for r := range sizes {
		size := binary.LittleEndian.AppendUint64(nil, uint64(len(c.to[r])))
		if r == c.rank {
			sizes[r] = [8]byte(size)
		} else {
			c.mesh.Send(r, size)
			c.mesh.Recv(r, sizes[r][:])
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return err
	}
	for r, size := range sizes {
		if sent, element := int(binary.LittleEndian.Uint64(size[:])), c.call.dtype.Size(); sent != len(c.from[r]) {
			return c.mesh.Fail(fmt.Errorf("ranks disagree in %v: %s sends %v[%d], but %s expects %v[%d] from it", &c.call,
				c.mesh.Name(r), c.call.dtype, sent/element, c.mesh.Name(c.rank), c.call.dtype, len(c.from[r])/element))
		}
	}
	return c.agree() // which ends with the failure that another rank has found
}

// sendDirectly moves all pieces at once, each straight to its rank.
func (c *Comm) sendDirectly() error {
	for i := 1; i < len(c.to); i++ { // ranks start with different neighbours, so none is swamped
		next, previous := (c.rank+i)%len(c.to), (c.rank+len(c.to)-i)%len(c.to)
		c.mesh.Send(next, c.to[next])
		c.mesh.Recv(previous, c.from[previous])
	}
	copy(c.from[c.rank], c.to[c.rank])
	return c.mesh.Wait()
}

// shareByHost is an all-gather in which a piece enters each host once, at a rank that passes it on there.
// In turn d, each host gets the pieces of the host that lies d before it.
func (c *Comm) shareByHost() error {
	own := c.from[c.rank]
	copy(own, c.to[c.rank])
	for d := range c.hosts {
		sources, targets := c.hostAt(-d), c.hostAt(d)
		if d > 0 {
			c.mesh.Send(targets[c.place%len(targets)], own)
			for i := c.place; i < len(sources); i += len(c.local) {
				c.mesh.Recv(sources[i], c.from[sources[i]])
			}
			if err := c.mesh.Wait(); err != nil {
				return err
			}
		}
		for first := 0; first < len(sources); first += len(c.local) {
			for i, r := range c.local {
				if r != c.rank {
					c.mesh.Send(r, pieceOf(c.from, sources, first+c.place))
					c.mesh.Recv(r, pieceOf(c.from, sources, first+i))
				}
			}
			if err := c.mesh.Wait(); err != nil {
				return err
			}
		}
	}
	return nil
}

// pieceOf returns the piece of the i-th of some ranks, or nothing if there are fewer.
func pieceOf(pieces [][]byte, ranks []int, i int) []byte {
	if i >= len(ranks) {
		return nil
	}
	return pieces[ranks[i]]
}
