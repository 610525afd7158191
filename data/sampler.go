package data

import (
	"cmp"
	"iter"
)

// These samplers give the very orders of their namesakes in Python's wids, for programs that need to match it.
// Their epoch is an argument, and does not advance by itself. [Order] is better for training across ranks.

// A ShardedSampler reads one shard at a time, shuffled within. From epoch 1 on, the shards are shuffled too.
type ShardedSampler struct {
	Edges        []int // of the shards: see [Edges]
	Seed         uint64
	ShuffleFirst bool // shuffle the shards in epoch 0 too
}

// Epoch yields the numbers of an epoch's samples.
func (s ShardedSampler) Epoch(epoch int) iter.Seq[int] {
	return shuffleRanges(s.Edges, s.Seed, epoch, s.ShuffleFirst, false)
}

// A ChunkedSampler is like a [ShardedSampler], over chunks of one size that ignore the shards' edges.
type ChunkedSampler struct {
	Samples      int
	ChunkSize    int // 0 means 2,000
	Seed         uint64
	ShuffleFirst bool
	NoShuffle    bool
}

// Epoch yields the numbers of an epoch's samples.
func (s ChunkedSampler) Epoch(epoch int) iter.Seq[int] {
	edges := chunkEdges(0, s.Samples, cmp.Or(s.ChunkSize, 2000))
	return shuffleRanges(edges, s.Seed, epoch, s.ShuffleFirst, s.NoShuffle)
}

// A DistributedChunkedSampler gives each rank one run of the samples, for good, and reads it as a [ChunkedSampler].
//
// All ranks get the same number, so none waits for a step that another never takes. Unlike in wids, a rank whose
// run is short ends with samples from the start of the dataset, unless DropLast leaves out the remainder instead.
type DistributedChunkedSampler struct {
	Samples      int
	Rank, Ranks  int // zeros mean a lone process
	ChunkSize    int // 0 means 1,000,000
	Seed         uint64
	ShuffleFirst bool
	NoShuffle    bool
	DropLast     bool
}

// Len returns the number of samples that each rank gets.
func (s DistributedChunkedSampler) Len() int {
	ranks := max(s.Ranks, 1)
	if s.DropLast {
		return s.Samples / ranks
	}
	return (s.Samples + ranks - 1) / ranks
}

// Epoch yields the numbers of this rank's samples in an epoch.
func (s DistributedChunkedSampler) Epoch(epoch int) iter.Seq[int] {
	start, end := s.Rank*s.Len(), (s.Rank+1)*s.Len()
	edges := chunkEdges(start, min(end, s.Samples), cmp.Or(s.ChunkSize, 1_000_000))
	return func(yield func(int) bool) {
		for sample := range shuffleRanges(edges, s.Seed, epoch, s.ShuffleFirst, s.NoShuffle) {
			if !yield(sample) {
				return
			}
		}
		// Pad a short run with samples from the start of the dataset.
		for extra := max(start, s.Samples); extra < end; extra++ {
			if !yield(extra % s.Samples) {
				return
			}
		}
	}
}

// chunkEdges cuts the samples from start to end into chunks of one size, of which the last may be short.
func chunkEdges(start, end, size int) []int {
	var edges []int
	for start < end {
		edges = append(edges, start)
		start += min(max(size, 1), end-start)
	}
	return append(edges, start)
}

// shuffleRanges yields the ranges between edges one at a time, each shuffled within.
func shuffleRanges(edges []int, seed uint64, epoch int, shuffleFirst, noShuffle bool) iter.Seq[int] {
	const epochStride = 1289738273 // what wids adds to the seed for each epoch
	return func(yield func(int) bool) {
		random := newPythonRandom(int64(seed) + epochStride*int64(epoch))
		ranges := appendRange(nil, 0, len(edges)-1)
		if !noShuffle && (epoch > 0 || shuffleFirst) {
			random.shuffle(ranges)
		}
		var samples []int
		for _, i := range ranges {
			samples = appendRange(samples[:0], edges[i], edges[i+1])
			if !noShuffle {
				random.shuffle(samples)
			}
			for _, sample := range samples {
				if !yield(sample) {
					return
				}
			}
		}
	}
}

// appendRange appends the numbers from start up to end.
func appendRange(dst []int, start, end int) []int {
	for i := start; i < end; i++ {
		dst = append(dst, i)
	}
	return dst
}
