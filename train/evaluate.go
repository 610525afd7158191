package train

import (
	"context"
	"errors"
	"math"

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
func (s Score) Finite() bool { return isFinite(s.Loss) }

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// A tally holds the sums behind a Score. It is an array so that ranks can add it, and checkpoints store it as one.
type tally [4]float64

// The elements of a tally.
const (
	tallySamples = iota
	tallyLoss
	tallyTop1
	tallyTop5
)

func (t *tally) add(samples int, loss float64, top1, top5 int) {
	t[tallySamples] += float64(samples)
	t[tallyLoss] += loss
	t[tallyTop1] += float64(top1)
	t[tallyTop5] += float64(top5)
}

func (t *tally) score() Score {
	n := max(t[tallySamples], 1)
	return Score{
		Samples:  int(t[tallySamples]),
		Loss:     t[tallyLoss] / n,
		Accuracy: t[tallyTop1] / n,
		Top5:     t[tallyTop5] / n,
	}
}

// addRow scores one row's outputs. Of equal scores, the first counts as the greater.
func (t *tally) addRow(out []float32, label int) {
	above := 0 // the classes that beat the label
	for class, score := range out {
		if score > out[label] || score == out[label] && class < label {
			above++
		}
	}
	top1, top5 := 0, 0
	if above < 5 && scores.Finite(out) {
		top5 = 1
		if above == 0 {
			top1 = 1
		}
	}
	t.add(1, scores.LogSumExp(out)-float64(out[label]), top1, top5)
}

// EvalConfig says how to evaluate.
type EvalConfig struct {
	Threads  int         // 0 means GOMAXPROCS
	Workers  int         // goroutines that load batches ahead
	MaxSkips int         // how many damaged samples each rank may leave out
	Group    *dist.Group // the ranks that share the work, each with the same model; nil means this process alone
}

// Evaluate scores each sample once. Every rank gets the same result, or [ErrStopped] if the context of any ends.
// If the model and the dataset both name their classes, those match by name: see [MatchClasses].
func Evaluate(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c EvalConfig) (Score, error) {
	if d.Len() == 0 {
		return Score{}, errors.New("there are no samples to score")
	}
	d, _, err := matchNamed(d, namesFor(m, d), m.Architecture.Classes, nil)
	if err != nil {
		return Score{}, err
	}
	if layer, features := storedFeatures(m, d); features != nil {
		return layerTask(layer).evaluate(ctx, &vectors{features: features}, c)
	}
	if err := checkInput(m, false); err != nil {
		return Score{}, err
	}
	t := task{model: m, net: m.Net}
	return t.evaluate(ctx, &images{examples: d, preprocess: m.Preprocess}, c)
}

// inferenceRows returns how many of some samples a rank runs through a Net at once.
func inferenceRows(net *nn.Net, samples int) int {
	const maxRows, maxValues = 64, 1 << 21 // large images gain nothing from a large batch
	return min(max(maxValues/graph.Size(net.Input()), 1), maxRows, samples)
}

// evaluate scores the task's Net on a source that is not empty.
func (t *task) evaluate(ctx context.Context, s source, c EvalConfig) (Score, error) {
	rows := inferenceRows(t.net, s.Len())
	plan, err := t.net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: c.Threads})
	if err != nil {
		return Score{}, err
	}
	defer plan.Close()

	r := newRanks(ctx, c.Group)
	loader := r.loaderOnce(s.Len(), rows, c.Workers, c.MaxSkips)
	s.attach(&loader)

	var sums tally
	classes := t.net.Output()[0]
	outputs := make([]float32, rows*classes)
	for batch, loadErr := range loader.Epoch(ctx, 0) {
		if _, err := r.vote(ctx, batch, loadErr, classes, false); err != nil {
			return Score{}, err
		}
		if err := plan.Run(outputs, batch.Input); err != nil {
			return Score{}, err
		}
		if t.model.Softmax && t.net == t.model.Net {
			takeLogs(outputs)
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

// takeLogs turns probabilities into scores. A probability that was rounded to 0 gets a finite one.
func takeLogs(probabilities []float32) {
	for i, p := range probabilities {
		probabilities[i] = float32(math.Log(max(float64(p), math.SmallestNonzeroFloat32)))
	}
}
