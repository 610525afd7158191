package source

import (
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
)

// shardsAhead is the least number of shards that are fetched beyond those being read.
const shardsAhead = 4

// A lookahead has shards fetched before their samples are read in an order.
type lookahead struct {
	shards    *wds.Dataset // nil for other data
	order     data.Order
	now, told []int
}

// hint is called before each read. A reader that stops within the first shards has fetched no others.
func (l *lookahead) hint(s *data.Sequence, at int) error {
	lanes, count := l.order.BatchSize, len(l.order.Edges)-1
	if l.shards == nil || count < 2 || at%lanes != 0 {
		return nil
	}
	if l.now = appendShards(l.now[:0], s, at, lanes); slices.Equal(l.now, l.told) {
		return nil
	}
	var next []int
	for i := 1; at > 0 && i <= max(1, shardsAhead/lanes); i++ {
		next = appendShards(next, s, at+i*(s.Len()/count+1)*lanes, lanes)
	}
	l.told = append(l.told[:0], l.now...)
	return l.shards.Prefetch(l.now, next)
}

func appendShards(dst []int, s *data.Sequence, start, n int) []int {
	for at := start; at < min(start+n, s.Len()); at++ {
		_, shard := s.At(at)
		dst = append(dst, shard)
	}
	return dst
}
