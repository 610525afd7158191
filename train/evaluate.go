package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/scores"
	"github.com/gaggle-ml/gaggle/models"
)

// A Score says how well a model classifies some samples.
type Score struct {
	Samples  int
	Loss     float64 // the mean cross-entropy
	Accuracy float64
}

// Finite reports whether the loss is a number, which it is unless the model's outputs have overflowed.
func (s Score) Finite() bool { return s.Loss-s.Loss == 0 }

// A tally holds the sums behind a Score, in a form that ranks can add.
type tally [3]float64

func (t *tally) add(samples int, loss float64, correct int) {
	t[0], t[1], t[2] = t[0]+float64(samples), t[1]+loss, t[2]+float64(correct)
}

func (t *tally) score() Score { return Score{int(t[0]), t[1] / max(t[0], 1), t[2] / max(t[0], 1)} }

// EvalConfig says how to evaluate.
type EvalConfig struct {
	Threads  int         // 0 means GOMAXPROCS
	Workers  int         // goroutines that load batches ahead
	MaxSkips int         // how many damaged samples each rank may leave out
	Group    *dist.Group // the ranks that share the work, each with the same model; nil means this process alone
}

// Evaluate scores each sample once. Every rank gets the same result.
func Evaluate(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c EvalConfig) (Score, error) {
	const rowsPerRank = 64
	if d.Len() == 0 {
		return Score{}, errors.New("there are no samples to score")
	}
	r := &ranks{ctx, c.Group}
	loader := r.loader(m, d, rowsPerRank)
	loader.BatchSize, loader.Workers, loader.MaxSkips = loader.BatchSize*loader.Ranks, c.Workers, c.MaxSkips
	// In lanes, a rank fetches only its own shards.
	loader.Lanes, loader.NoShuffle = loader.Ranks, loader.Ranks == 1
	plan, err := m.Net.Inference(planFor(&loader, c.Threads))
	if err != nil {
		return Score{}, err
	}
	defer plan.Close()

	var sums tally
	classes := m.Architecture.Classes
	outputs := make([]float32, rowsPerRank*classes)
	for batch, err := range loader.Epoch(ctx, 0) {
		if err == nil {
			err = checkLabels(batch, m)
		}
		if err == nil {
			err = plan.Run(outputs, batch.Input)
		}
		if err != nil {
			return Score{}, err
		}
		for row, label := range batch.Labels {
			out, correct := outputs[row*classes:][:classes], 0
			if scores.Best(out) == label && scores.Finite(out) {
				correct = 1
			}
			sums.add(1, scores.LogSumExp(out)-float64(out[label]), correct)
		}
	}
	if err := r.Sum(sums[:]); err != nil {
		return Score{}, err
	}
	return sums.score(), nil
}

func checkLabels(b *data.Batch, m *models.Model) error {
	for row, label := range b.Labels {
		if label < 0 || label >= m.Architecture.Classes {
			return fmt.Errorf("sample %d has label %d, and the model has %d classes", b.Samples[row], label, m.Architecture.Classes)
		}
	}
	return nil
}
