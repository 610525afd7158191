package train

import (
	"context"
	"errors"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A Score says how well a model classifies some samples.
type Score struct {
	Samples  int     `json:"samples"`
	Loss     float64 `json:"loss"` // the mean cross-entropy
	Accuracy float64 `json:"accuracy"`
	Top5     float64 `json:"top5"` // the share whose label is among the five greatest scores
}

// Finite reports whether the loss is a number, which it is unless the model's outputs have overflowed.
func (s Score) Finite() bool { return s.Loss-s.Loss == 0 }

// A tally holds the sums behind a Score, in a form that ranks can add.
type tally [4]float64

func (t *tally) add(samples int, loss float64, correct, nearly int) {
	t[0], t[1], t[2], t[3] = t[0]+float64(samples), t[1]+loss, t[2]+float64(correct), t[3]+float64(nearly)
}

func (t *tally) score() Score {
	n := max(t[0], 1)
	return Score{int(t[0]), t[1] / n, t[2] / n, t[3] / n}
}

// addRow scores one row's outputs. Of equal scores, the first counts as the greater.
func (t *tally) addRow(out []float32, label int) {
	above, correct, nearly := 0, 0, 0
	for class, score := range out {
		if score > out[label] || score == out[label] && class < label {
			above++
		}
	}
	if above < 5 && scores.Finite(out) {
		correct, nearly = 1-min(above, 1), 1
	}
	t.add(1, scores.LogSumExp(out)-float64(out[label]), correct, nearly)
}

// EvalConfig says how to evaluate.
type EvalConfig struct {
	Threads  int         // 0 means GOMAXPROCS
	Workers  int         // goroutines that load batches ahead
	MaxSkips int         // how many damaged samples each rank may leave out
	Group    *dist.Group // the ranks that share the work, each with the same model; nil means this process alone
}

// Evaluate scores each sample once. Every rank gets the same result, or [ErrStopped] if the context of any ends.
func Evaluate(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c EvalConfig) (Score, error) {
	const mostRows, mostValues = 64, 1 << 21 // on each rank; large images gain nothing from a large batch
	if d.Len() == 0 {
		return Score{}, errors.New("there are no samples to score")
	}
	r, rows := newRanks(ctx, c.Group), min(max(mostValues/graph.Size(m.Net.Input()), 1), mostRows, d.Len())
	loader := r.loader(m, d, rows*r.size)
	// In lanes, a rank fetches only its own shards.
	loader.Workers, loader.MaxSkips, loader.Lanes, loader.NoShuffle = c.Workers, c.MaxSkips, r.size, r.size == 1
	plan, err := m.Net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: c.Threads})
	if err != nil {
		return Score{}, err
	}
	defer plan.Close()

	var sums tally
	classes := m.Architecture.Classes
	outputs := make([]float32, rows*classes)
	for batch, err := range loader.Epoch(ctx, 0) {
		if _, err = r.vote(ctx, batch, err, m, false); err == nil {
			err = plan.Run(outputs, batch.Input)
		}
		if err != nil {
			return Score{}, err
		}
		for row, label := range batch.Labels {
			sums.addRow(outputs[row*classes:][:classes], label)
		}
	}
	if err := r.Sum(sums[:]); err != nil {
		return Score{}, err
	}
	return sums.score(), nil
}
