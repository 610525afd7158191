package data_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// numbers has images of one pixel, which like the label is the sample's number. Sample 255 is damaged.
type numbers int

func (n numbers) Len() int { return int(n) }

func (numbers) Read(_ context.Context, i int, dst *data.Example) error {
	if i == 255 {
		return errors.New("damaged")
	}
	dst.Image.Reset(1, 1, 1)
	dst.Image.Pix[0], dst.Label = byte(i), i
	return nil
}

var unscaled = vision.Preprocess{Crop: 1, Mean: []float64{0}, Std: []float64{1.0 / 255}}

func batches(t rapid.TB, l data.Loader, epoch int) (all [][]int) {
	l.Preprocess = unscaled
	for b, err := range l.Epoch(context.Background(), epoch) {
		OK(err)
		if !slices.EqualFunc(b.Input, b.Labels, func(x float32, y int) bool { return x == float32(y) }) {
			t.Fatalf("inputs %v have labels %v", b.Input, b.Labels)
		}
		all = append(all, slices.Clone(b.Labels))
	}
	return all
}

func TestEachSampleComesOnceInTheSameStepOnAnyRanks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, epoch := rapid.IntRange(0, 255).Draw(t, "samples"), rapid.IntRange(0, 3).Draw(t, "epoch")
		l := data.Loader{Dataset: numbers(n), BatchSize: rapid.IntRange(1, 40).Draw(t, "batch"), Seed: rapid.Uint64().Draw(t, "seed")}
		alone := batches(t, l, epoch)
		if all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(alone...)))); len(all) != n || len(slices.Concat(alone...)) != n {
			t.Fatalf("the batches are %v", alone)
		}
		joined := make([][]int, len(alone))
		for l.Ranks = rapid.IntRange(2, 7).Draw(t, "ranks"); l.Rank < l.Ranks; l.Rank++ {
			shares := batches(t, l, epoch)
			if len(shares) != len(alone) {
				t.Fatalf("rank %d takes %d steps, want %d", l.Rank, len(shares), len(alone))
			}
			for step, share := range shares {
				joined[step] = append(joined[step], share...)
			}
		}
		if !slices.EqualFunc(joined, alone, slices.Equal) {
			t.Fatalf("the ranks' batches are %v, want %v", joined, alone)
		}
	})
}

func TestNextInputIsTheNextBatchs(t *testing.T) {
	l := data.Loader{Dataset: numbers(300), Preprocess: unscaled, BatchSize: 50, Workers: 2, NoShuffle: true}
	Eventually(t, "a batch that is ready early", func() bool {
		var promised []float32
		early := false
		for b, err := range l.Epoch(t.Context(), 0) {
			if promised != nil && (err != nil || !slices.Equal(b.Input, promised)) {
				t.Fatalf("%v was promised, and then came %v, %v", promised, b, err)
			}
			if err == nil {
				time.Sleep(time.Millisecond) // for the workers to get ahead
				promised = slices.Clone(b.NextInput())
				early = early || promised != nil
			}
		}
		return early
	})
}

func TestShufflesAreEvenAndUnrelated(t *testing.T) {
	const n, seeds, epochs = 12, 60, 60
	var places [n][n]int
	orders := map[[n]int]bool{}
	for i := range seeds * epochs {
		order := batches(t, data.Loader{Dataset: numbers(n), Seed: uint64(i / epochs)}, i%epochs)[0]
		orders[[n]int(order)] = true
		for place, sample := range order {
			places[place][sample]++
		}
	}
	for place, counts := range places {
		if slices.Min(counts[:]) < 230 || slices.Max(counts[:]) > 370 {
			t.Errorf("place %d holds the samples %v times, want about 300 each", place, counts)
		}
	}
	if len(orders) != seeds*epochs {
		t.Errorf("only %d orders are distinct", len(orders))
	}
	plain := batches(t, data.Loader{Dataset: data.Subset(numbers(9), []int{7, 2, 5}), BatchSize: 2, NoShuffle: true}, 3)
	if !slices.EqualFunc(plain, [][]int{{7, 2}, {5}}, slices.Equal) {
		t.Errorf("a subset without shuffling gives %v", plain)
	}
}

func TestLoaderErrors(t *testing.T) {
	last := func(ctx context.Context, l data.Loader) (err error) {
		for _, err = range l.Epoch(ctx, 0) {
		}
		return err
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	WantError(t, last(t.Context(), data.Loader{Dataset: numbers(300), Preprocess: unscaled}), "sample 255: damaged")
	WantError(t, last(t.Context(), data.Loader{Dataset: numbers(3), Preprocess: unscaled, Rank: 2, Ranks: 2}), "no rank 2")
	WantError(t, last(t.Context(), data.Loader{Dataset: numbers(3)}), "preprocessing")
	WantError(t, last(cancelled, data.Loader{Dataset: numbers(3), Preprocess: unscaled}), "canceled")
}

// Stored models rely on the split, so these rows must never change.
func TestTheValidationSplitIsPermanent(t *testing.T) {
	var rows []int
	for row := range 60_000 {
		if data.IsValidation(row) {
			rows = append(rows, row)
		}
	}
	if !slices.Equal(rows[:8], []int{0, 1, 2, 13, 16, 18, 29, 30}) || len(rows) != 11993 {
		t.Errorf("there are %d validation rows, from %v", len(rows), rows[:8])
	}
}
