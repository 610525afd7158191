package data

import (
	"cmp"
	"sort"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// OrderVersion changes if the same [Order] ever gives another sequence, so that a saved position can be checked.
const OrderVersion = 1

// An Order is the sequence in which training visits the samples. It does not depend on the number of ranks.
//
// Each epoch, the shards are shuffled, each is shuffled within, and they are laid end to end. That line is cut into
// lanes, each of which supplies the same rows of every batch. So a batch mixes as many shards as there are lanes,
// and a rank, which takes a run of rows, reads only the shards of its lanes.
type Order struct {
	Edges     []int // of the shards: see [Edges]
	BatchSize int   // over all ranks; 0 means 32
	Lanes     int   // 0 means 16; there are never more than rows in a batch
	Seed      uint64
	NoShuffle bool // keep the dataset's own order
}

// A Sequence is one epoch of an Order. It is computed, not stored, so it can be entered anywhere.
type Sequence struct {
	edges        []int
	batch, lanes int
	key          uint64 // of the epoch's randomness
	shards       []int  // as laid end to end; nil without shuffling
	ends         []int  // of those shards, along the line
}

// Epoch returns the sequence of an epoch, counted from 0.
func (o Order) Epoch(epoch int) *Sequence {
	s := &Sequence{edges: o.Edges, batch: cmp.Or(max(o.BatchSize, 0), 32), key: mix.Key(o.Seed, uint64(epoch))}
	s.lanes = min(cmp.Or(max(o.Lanes, 0), 16), s.batch)
	if o.NoShuffle || s.Len() == 0 {
		return s
	}
	count := len(o.Edges) - 1
	s.shards = make([]int, count)
	s.ends = make([]int, count)
	order := newPermutation(count, s.key)
	end := 0
	for i := range count {
		shard := order.at(i)
		end += o.Edges[shard+1] - o.Edges[shard]
		s.shards[i] = shard
		s.ends[i] = end
	}
	return s
}

// Len returns the number of samples.
func (s *Sequence) Len() int {
	if len(s.edges) == 0 {
		return 0
	}
	return s.edges[len(s.edges)-1]
}

// rows returns the size of the batch that begins at an offset.
func (s *Sequence) rows(offset int) int { return max(0, min(s.batch, s.Len()-offset)) }

// Share returns the offsets that bound a rank's part of the batch that begins at an offset.
func (s *Sequence) Share(offset, rank, ranks int) (start, end int) {
	rows := s.rows(offset)
	ranks = max(ranks, 1)
	return offset + rank*rows/ranks, offset + (rank+1)*rows/ranks
}

// At returns the sample at an offset from 0 up to Len, and the shard that holds it.
func (s *Sequence) At(offset int) (sample, shard int) {
	if s.shards == nil {
		return offset, sort.SearchInts(s.edges, offset+1) - 1
	}
	place := s.placeOnLine(offset)
	i := sort.SearchInts(s.ends, place+1)
	shard = s.shards[i]
	size := s.edges[shard+1] - s.edges[shard]
	shardStart := s.ends[i] - size
	shuffle := newPermutation(size, mix.Key(s.key, uint64(shard)))
	return s.edges[shard] + shuffle.at(place-shardStart), shard
}

// placeOnLine returns where the sample at an offset lies on the line of shards, which is cut into lanes.
// A lane is as long as its rows in all the whole batches, and in the short one at the end.
func (s *Sequence) placeOnLine(offset int) int {
	wholeBatches, shortRows := s.Len()/s.batch, s.Len()%s.batch
	step, row := offset/s.batch, offset%s.batch
	rows := s.batch
	if step == wholeBatches {
		rows = shortRows
	}
	// firstRow returns the first row that a lane supplies, in a batch of so many rows.
	firstRow := func(lane, rows int) int { return lane * rows / s.lanes }

	lane := ((row+1)*s.lanes - 1) / rows
	laneStart := wholeBatches*firstRow(lane, s.batch) + firstRow(lane, shortRows)
	rowsPerStep := firstRow(lane+1, s.batch) - firstRow(lane, s.batch)
	return laneStart + step*rowsPerStep + row - firstRow(lane, rows)
}
