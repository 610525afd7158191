package train

import (
	"context"
	"errors"
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A Score says how well a model fits some samples. The loss MSE has no accuracy, and BCE no Top5.
type Score struct {
	Samples  int     `json:"samples"`
	Loss     float64 `json:"loss"`     // the mean; for images, of cross-entropy
	Accuracy float64 `json:"accuracy"` // for BCE, the share whose logits all have the right sign
	Top5     float64 `json:"top5"`     // the share whose label is among the five greatest scores

	// Balanced is the mean recall of the classes. Only [Classify], and validation with [Config.Balance], give it.
	Balanced float64 `json:"balanced,omitempty"`
}

// Finite reports whether the loss is a number, which it is unless the model's outputs have overflowed.
func (s Score) Finite() bool { return isFinite(s.Loss) }

// beats reports whether s is the better of two scores: by balanced accuracy if they have that, by accuracy if the loss
// takes labels, and else by loss.
func (s Score) beats(other Score, loss nn.Loss) bool {
	if s.Balanced != other.Balanced {
		return s.Balanced > other.Balanced
	}
	if loss.TakesLabels() {
		return s.Accuracy > other.Accuracy
	}
	return s.Loss < other.Loss
}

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

// addLabel scores one row's outputs against its label. Of equal scores, the first counts as the greater.
func (t *tally) addLabel(out []float32, label int, loss nn.Loss) {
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
	logProbability := float64(out[label])
	if loss == nn.CrossEntropy {
		logProbability -= scores.LogSumExp(out)
	}
	t.add(1, -logProbability, top1, top5)
}

// addTargets scores one row's outputs against its targets.
func (t *tally) addTargets(out, targets []float32, loss nn.Loss) {
	if loss == nn.MSE {
		t.add(1, scores.SquaredError(out, targets), 0, 0)
	} else if mean, right := scores.Binary(out, targets); right {
		t.add(1, mean, 1, 0)
	} else {
		t.add(1, mean, 0, 0)
	}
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
	d, _, err := matchNamed(d, namesFor(m, d), m.ClassCount(), nil)
	if err != nil {
		return Score{}, err
	}
	t, s, err := scoringTask(m, d)
	if err != nil {
		return Score{}, err
	}
	return t.evaluate(ctx, s, c)
}

// scoringTask returns the cheapest way to score a classifier on a dataset that has its class numbers.
func scoringTask(m *models.Model, d examples) (*task, source, error) {
	if layer, features := storedFeatures(m, d); features != nil && !hasOneLogit(m) {
		return layerTask(layer), &vectors{features: features}, nil
	}
	if err := checkInput(m, false); err != nil {
		return nil, nil, err
	}
	return &task{model: m, net: m.Net}, &images{examples: d, preprocess: m.Preprocess}, nil
}

func hasOneLogit(m *models.Model) bool { return m.ClassCount() != m.Architecture.Classes }

// evaluate scores the task's Net on a source that is not empty.
func (t *task) evaluate(ctx context.Context, s source, c EvalConfig) (Score, error) {
	sums, err := t.pass(ctx, s, c, nil, 0)
	return sums.score(), err
}

// pass runs the task's Net on each sample once. Unless answers is nil, it fills that. It takes any label below labels,
// and leaves out of the tally those that the Net lacks.
func (t *task) pass(ctx context.Context, s source, c EvalConfig, answers answerTable, labels int) (tally, error) {
	scorer, err := s.scorer(t, s.Len(), c.Threads)
	if err != nil {
		return tally{}, err
	}
	defer scorer.close()

	r := newRanks(ctx, c.Group)
	loader := r.loaderOnce(s.Len(), scorer.rows, c.Workers, c.MaxSkips)
	s.attach(&loader)

	var sums tally
	classes := max(s.classes(t.net), t.model.ClassCount(), labels)
	for batch, loadErr := range loader.Epoch(ctx, 0) {
		if _, err := r.vote(ctx, batch, loadErr, classes, false); err != nil {
			return tally{}, err
		}
		if err := scorer.add(&sums, answers, batch); err != nil {
			return tally{}, s.blame(batch, err)
		}
	}
	if err := r.Sum(sums[:]); err != nil {
		return tally{}, err
	}
	if answers != nil {
		err = r.Sum(answers)
	}
	return sums, err
}
