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
// Each collective lists them by rank in Comm.to and Comm.from, whatever route they then take, and calls runWithPieces.

// Gather puts each rank's src in the root's dst.
func (c *Comm) Gather(ctx context.Context, dst [][]byte, src []byte, dtype tensor.DType, root int) error {
	if c.isRank(root) {
		c.to[root] = src
	}
	count := c.mesh.Size()
	if c.rank == root {
		copy(c.from, dst)
		count = len(dst)
	}
	return c.runWithPieces(ctx, call{kind: gather, dtype: dtype, root: root}, count, (*Comm).sendDirectly)
}

// Scatter gives each rank its piece of the root's src.
func (c *Comm) Scatter(ctx context.Context, dst []byte, src [][]byte, dtype tensor.DType, root int) error {
	if c.isRank(root) {
		c.from[root] = dst
	}
	count := c.mesh.Size()
	if c.rank == root {
		copy(c.to, src)
		count = len(src)
	}
	return c.runWithPieces(ctx, call{kind: scatter, dtype: dtype, root: root}, count, (*Comm).sendDirectly)
}

// AllToAll sends src[r] to rank r, and receives dst[r] from it.
func (c *Comm) AllToAll(ctx context.Context, dst, src [][]byte, dtype tensor.DType) error {
	copy(c.to, src)
	copy(c.from, dst)
	count := len(dst)
	if len(src) != c.mesh.Size() { // report whichever is wrong
		count = len(src)
	}
	return c.runWithPieces(ctx, call{kind: allToAll, dtype: dtype}, count, (*Comm).sendDirectly)
}

// AllGather puts each rank's src in every rank's dst.
func (c *Comm) AllGather(ctx context.Context, dst [][]byte, src []byte, dtype tensor.DType) error {
	fill(c.to, src)
	copy(c.from, dst)
	return c.runWithPieces(ctx, call{kind: allGather, dtype: dtype}, len(dst), (*Comm).allGatherByHost)
}

// fill sets every element of pieces to piece.
func fill(pieces [][]byte, piece []byte) {
	for r := range pieces {
		pieces[r] = piece
	}
}

// runWithPieces begins a collective, and calls move if every rank gave one piece for each rank and all lengths agree.
// count is how many pieces this rank's caller gave.
//
// The lengths are checked at no cost in steps. Each rank adds up a hash of each length that it sends, and subtracts a
// hash of each that it expects. The header exchange sums these checksums, which cancel if all pairs agree.
// Only if they do not is the pair at fault looked for.
func (c *Comm) runWithPieces(ctx context.Context, next call, count int, move func(*Comm) error) error {
	defer clear(c.to)
	defer clear(c.from)
	size := c.mesh.Size()

	var checksum uint64
	for r := range c.to {
		checksum += pieceHash(c.rank, r, len(c.to[r])) - pieceHash(r, c.rank, len(c.from[r]))
	}
	var wrongCounts uint64
	if count != size {
		wrongCounts = 1
	}

	payload := c.payloadBuffer(16)
	binary.LittleEndian.PutUint64(payload, checksum)
	binary.LittleEndian.PutUint64(payload[8:], wrongCounts)
	if err := c.begin(ctx, next, payload, reduce.For(tensor.U64, reduce.Sum).Combine); err != nil {
		return err
	}
	if err := c.checkRoot(); err != nil {
		return err
	}
	checksum = binary.LittleEndian.Uint64(payload)
	wrongCounts = binary.LittleEndian.Uint64(payload[8:])

	switch {
	case wrongCounts == uint64(size): // every rank returns this error, so the group stays whole
		return fmt.Errorf("dist: %v: expected %d pieces, one for each rank, found %d", &c.call, size, count)
	case count != size:
		err := fmt.Errorf("%s gave %v %d pieces: expected %d, one for each rank",
			c.mesh.Name(c.rank), &c.call, count, size)
		return c.mesh.Fail(err)
	case wrongCounts > 0:
		return c.sync() // which ends with the failure of the rank at fault
	case checksum != 0:
		return c.findMismatch()
	}
	return move(c)
}

func pieceHash(from, to, size int) uint64 { return mix.Key(uint64(from)<<32|uint64(to), uint64(size)) }

// findMismatch breaks the group, naming a sender and a receiver that differ on a length.
// Every rank tells every other how long its piece for that one is.
func (c *Comm) findMismatch() error {
	lengths := make([][8]byte, len(c.to)) // of each rank's piece for this one
	for r := range lengths {
		length := binary.LittleEndian.AppendUint64(nil, uint64(len(c.to[r])))
		if r == c.rank {
			lengths[r] = [8]byte(length)
		} else {
			c.mesh.Send(r, length)
			c.mesh.Recv(r, lengths[r][:])
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return err
	}

	dtype := c.call.dtype
	for r, length := range lengths {
		sent := int(binary.LittleEndian.Uint64(length[:]))
		if expected := len(c.from[r]); sent != expected {
			err := fmt.Errorf("ranks disagree in %v: %s sends %v[%d], but %s expects %v[%d] from it",
				&c.call, c.mesh.Name(r), dtype, sent/dtype.Size(), c.mesh.Name(c.rank), dtype, expected/dtype.Size())
			return c.mesh.Fail(err)
		}
	}
	return c.sync() // which ends with the failure that another rank has found
}

// sendDirectly moves all pieces in one step, each straight to its rank.
func (c *Comm) sendDirectly() error {
	n := len(c.to)
	for shift := 1; shift < n; shift++ { // ranks start with different neighbours, so that none is swamped
		target := (c.rank + shift) % n
		source := (c.rank - shift + n) % n
		c.mesh.Send(target, c.to[target])
		c.mesh.Recv(source, c.from[source])
	}
	copy(c.from[c.rank], c.to[c.rank])
	return c.mesh.Wait()
}

// allGatherByHost is an all-gather in which each piece crosses the network to each host once.
//
// For each shift from 0 up, a host gets the pieces of the host that lies shift places before it. The piece of that
// host's i-th rank arrives at this host's i-th, counting around if this host has fewer, and that rank then passes it
// to the others here. At shift 0 the pieces are the host's own, and need only that second step.
func (c *Comm) allGatherByHost() error {
	own := c.from[c.rank]
	copy(own, c.to[c.rank])
	for shift := range c.hosts {
		sources, targets := c.hostAt(-shift), c.hostAt(shift)
		if shift > 0 {
			c.mesh.Send(targets[c.localIndex%len(targets)], own)
			for i := c.localIndex; i < len(sources); i += len(c.local) {
				c.mesh.Recv(sources[i], c.from[sources[i]])
			}
			if err := c.mesh.Wait(); err != nil {
				return err
			}
		}
		if err := c.shareOnHost(sources); err != nil {
			return err
		}
	}
	return nil
}

// shareOnHost gives every rank of this host the pieces of sources. Before, the host's i-th rank has those
// of sources[i], sources[i+len(c.local)], and so on.
func (c *Comm) shareOnHost(sources []int) error {
	for first := 0; first < len(sources); first += len(c.local) {
		for i, r := range c.local {
			if r != c.rank {
				c.mesh.Send(r, pieceOf(c.from, sources, first+c.localIndex))
				c.mesh.Recv(r, pieceOf(c.from, sources, first+i))
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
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
