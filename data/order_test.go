package data_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// shelf is a sharded dataset that records what is read and hinted. An example's label is its number.
type shelf struct {
	edges   []int
	damaged []int

	mu             sync.Mutex
	read           []int
	needed, warned map[int]bool // shards
	surprises      int          // shards that were needed with no warning, after the first batch
}

func newShelf(sizes ...int) *shelf {
	s := &shelf{edges: []int{0}, needed: map[int]bool{}, warned: map[int]bool{}}
	for _, size := range sizes {
		s.edges = append(s.edges, s.Len()+size)
	}
	return s
}

func (s *shelf) Len() int     { return s.edges[len(s.edges)-1] }
func (s *shelf) Edges() []int { return s.edges }

func (s *shelf) Prefetch(now, next []int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(now) > 16 {
		return errors.New("no room")
	}
	first := len(s.needed) == 0
	for _, shard := range now {
		if !first && !s.needed[shard] && !s.warned[shard] {
			s.surprises++
		}
		s.needed[shard] = true
	}
	for _, shard := range next {
		s.warned[shard] = true
	}
	return nil
}

func (s *shelf) Read(_ context.Context, i int, dst *data.Example) error {
	s.mu.Lock()
	s.read = append(s.read, i)
	s.mu.Unlock()
	if slices.Contains(s.damaged, i) {
		return data.Damaged(errors.New("torn"))
	}
	dst.Label = i
	dst.Image.Reset(9, 7, 1)
	for p := range dst.Image.Pix {
		dst.Image.Pix[p] = byte(4*p + i)
	}
	return nil
}

type step struct {
	Labels []int
	Input  []float32
}

func steps(batches iter.Seq2[*data.Batch, error]) (all []step) {
	for b, err := range batches {
		OK(err)
		all = append(all, step{append([]int{}, b.Labels...), append([]float32{}, b.Input...)})
	}
	return all
}

var small = vision.Preprocess{Crop: 3, Mean: []float64{0}, Std: []float64{1}}

func TestBatchesDependOnNeitherRanksNorWorkersNorResuming(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ctx, d := context.Background(), newShelf(rapid.SliceOfN(rapid.IntRange(0, 30), 1, 12).Draw(t, "shards")...)
		l := data.Loader{
			Dataset: d, Preprocess: small, Augment: &vision.Augmentation{}, Seed: rapid.Uint64().Draw(t, "seed"), NoShuffle: rapid.IntRange(0, 5).Draw(t, "plain") == 0,
			BatchSize: rapid.IntRange(1, 40).Draw(t, "batch"), Lanes: rapid.IntRange(0, 20).Draw(t, "lanes"),
		}
		want := steps(l.Epoch(ctx, 2))
		if slices.Sort(d.read); len(d.read) != d.Len() || len(slices.Compact(d.read)) != d.Len() {
			t.Fatalf("an epoch of %d read %v", d.Len(), d.read)
		}

		done := rapid.IntRange(0, len(want)).Draw(t, "steps done")
		offset, got := min(done*l.BatchSize, d.Len()), make([]step, len(want)-done)
		d.read, l.Workers = nil, rapid.IntRange(0, 4).Draw(t, "workers")
		for l.Ranks = rapid.IntRange(1, 5).Draw(t, "ranks"); l.Rank < l.Ranks; l.Rank++ {
			for i, s := range steps(l.Resume(ctx, 2, offset)) {
				got[i] = step{append(got[i].Labels, s.Labels...), append(got[i].Input, s.Input...)}
			}
		}
		if len(got) > 0 && !reflect.DeepEqual(got, want[done:]) || len(d.read) != d.Len()-offset {
			t.Fatalf("after reading %d samples, got %v, want %v", len(d.read), got, want[done:])
		}
	})
}

func TestRanksReadTheirOwnShardsAndBatchesMixThem(t *testing.T) {
	fetched, firsts := 0, map[int]bool{}
	for rank := range 4 {
		d := newShelf(slices.Repeat([]int{101}, 64)...)
		l := data.Loader{Dataset: d, Preprocess: small, Rank: rank, Ranks: 4}
		for _, label := range steps(l.Epoch(t.Context(), 0))[0].Labels {
			firsts[label/101] = true
		}
		for shard := range d.warned {
			d.needed[shard] = true
		}
		if fetched += len(d.needed); d.surprises > 4 {
			t.Errorf("rank %d needed %d shards without warning", rank, d.surprises)
		}
	}
	if fetched > 68 || len(firsts) < 16 {
		t.Errorf("4 ranks fetch %d of 64 shards, and the first batch mixes %d", fetched, len(firsts))
	}
}

func TestViewsStaySharded(t *testing.T) {
	label := data.Map(data.Subset(newShelf(3, 2, 4), []int{1, 2, 7}), func(e *data.Example, n *int) error { *n = e.Label; return nil })
	square := data.Map(label, func(n, dst *int) error { *dst = *n * *n; return nil })
	var got int
	if OK(square.Read(t.Context(), 2, &got)); got != 49 || !slices.Equal(data.Edges(square), []int{0, 2, 2, 3}) {
		t.Errorf("got %d, with edges %v", got, data.Edges(square))
	}
}

func TestSkippingHasABudget(t *testing.T) {
	for _, workers := range []int{0, 3} {
		d := newShelf(10)
		l := data.Loader{Dataset: d, Preprocess: small, BatchSize: 4, NoShuffle: true, Workers: workers}
		whole := steps(l.Epoch(t.Context(), 0))
		d.damaged = []int{1, 8, 9}
		for skips, want := range map[int]string{0: "sample 1: torn", 2: "sample 9: torn (2 damaged samples"} {
			var err error
			l.MaxSkips = skips
			for _, err = range l.Epoch(t.Context(), 0) {
			}
			WantError(t, err, want)
		}
		l.MaxSkips = 3
		want := []step{{[]int{0, 2, 3}, slices.Delete(whole[0].Input, 9, 18)}, whole[1], {[]int{}, []float32{}}}
		if got := steps(l.Epoch(t.Context(), 0)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestLeavingTheLoopStopsTheWorkers(t *testing.T) {
	d, before := newShelf(100_000), runtime.NumGoroutine()
	l := data.Loader{Dataset: d, Preprocess: small, Workers: 8}
	for range l.Epoch(t.Context(), 0) {
		Eventually(t, "the workers to run ahead", func() bool { d.mu.Lock(); defer d.mu.Unlock(); return len(d.read) == 3*32 })
		break
	}
	Eventually(t, "the workers to end", func() bool { return runtime.NumGoroutine() <= before })

	l.Dataset, l.Lanes = newShelf(slices.Repeat([]int{9}, 40)...), 32
	for _, err := range l.Epoch(t.Context(), 0) {
		WantError(t, err, "no room")
	}
}

func TestSamplersGiveTheOrdersOfWids(t *testing.T) {
	for epoch, want := range [][]int{{7, 8, 1, 5, 3, 4, 2, 0, 9, 6}, {7, 8, 2, 1, 4, 0, 9, 3, 6, 5}} {
		for _, got := range []iter.Seq[int]{
			data.ShardedSampler{Edges: []int{0, 10}}.Epoch(epoch), data.ChunkedSampler{Samples: 10}.Epoch(epoch), data.DistributedChunkedSampler{Samples: 10}.Epoch(epoch),
		} {
			if !slices.Equal(slices.Collect(got), want) {
				t.Errorf("epoch %d is %v, want %v", epoch, slices.Collect(got), want)
			}
		}
	}
}

func TestDistributedRanksGetEqualLengths(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := data.DistributedChunkedSampler{
			Samples: rapid.IntRange(0, 40).Draw(t, "samples"), Ranks: rapid.IntRange(1, 9).Draw(t, "ranks"),
			ChunkSize: rapid.IntRange(0, 7).Draw(t, "chunk"), DropLast: rapid.Bool().Draw(t, "drop"),
		}
		seen := map[int]bool{}
		for ; s.Rank < s.Ranks; s.Rank++ {
			got := slices.Collect(s.Epoch(1))
			for _, sample := range got {
				seen[sample] = true
			}
			if len(got) != s.Len() || len(got) > 0 && slices.Max(got) >= s.Samples {
				t.Fatalf("rank %d gets %v, and Len is %d", s.Rank, got, s.Len())
			}
		}
		if len(seen) != min(s.Samples, s.Ranks*s.Len()) || s.Ranks*s.Len() <= s.Samples-s.Ranks {
			t.Fatalf("the ranks cover %d samples", len(seen))
		}
	})
}
