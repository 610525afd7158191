// Package prefetch tells a sharded dataset which shards a reader is using and which it will reach next,
// so that downloads overlap with reading.
package prefetch

import "slices"

// A Sequence is the order in which samples are read. It is a *data.Sequence.
type Sequence interface {
	Len() int
	Share(offset, rank, ranks int) (start, end int)
	At(offset int) (sample, shard int)
}

// A Prefetcher follows one reader through one Sequence. It allocates nothing once its lists have grown.
type Prefetcher struct {
	Prefetch    func(now, next []int) error // the dataset's: see data.Sharded
	Sequence    Sequence
	Shards      int // how many there are
	BatchSize   int
	Rank, Ranks int

	// Lookahead lists distances, in batches. The shards that are read so much later are fetched early.
	Lookahead []int
	// Start is the offset from which to look ahead. Until then, the shards in use have the network to themselves.
	Start int

	now, next         []int // for the current batch
	sentNow, sentNext []int // as last passed to Prefetch
	sent              bool
}

// Before is called before the batch at an offset is read. It calls Prefetch only if the shards have changed.
func (p *Prefetcher) Before(offset int) error {
	if p.sent && p.Shards == 1 && len(p.sentNow) == 1 {
		return nil // there is nothing more to say
	}
	p.now = p.appendShards(p.now[:0], offset, nil)
	p.next = p.next[:0]
	if offset >= p.Start {
		// A short last batch is cut into other shares, so the last whole one is as far as it helps to look.
		last := max(offset, (p.Sequence.Len()/p.BatchSize-1)*p.BatchSize)
		for _, batches := range p.Lookahead {
			p.next = p.appendShards(p.next, min(offset+batches*p.BatchSize, last), p.now)
		}
	}
	if p.sent && slices.Equal(p.now, p.sentNow) && slices.Equal(p.next, p.sentNext) {
		return nil
	}
	p.sent = true
	p.sentNow = append(p.sentNow[:0], p.now...)
	p.sentNext = append(p.sentNext[:0], p.next...)
	return p.Prefetch(p.now, p.next)
}

// appendShards appends the shards of this rank's share of the batch at an offset, but for those in dst or skip.
func (p *Prefetcher) appendShards(dst []int, offset int, skip []int) []int {
	start, end := p.Sequence.Share(offset, p.Rank, p.Ranks)
	for at := start; at < end; at++ {
		_, shard := p.Sequence.At(at)
		if !slices.Contains(dst, shard) && !slices.Contains(skip, shard) {
			dst = append(dst, shard)
		}
	}
	return dst
}
