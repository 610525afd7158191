package train

import (
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
)

// A scorer runs a Net on batches, and adds up how well it did.
type scorer struct {
	rows  int // the most in a batch
	bytes int // the memory that it will take
	add   func(*tally, answerTable, *data.Batch) error
	close func()
}

// inferenceRows returns how many of some samples, each of so many values, a rank runs through a Net at once.
func inferenceRows(rowSize, samples int) int {
	const maxRows, maxValues = 64, 1 << 21 // large images gain nothing from a large batch
	return min(max(maxValues/rowSize, 1), maxRows, samples)
}

func (labelled) scorer(t *task, samples, threads int) (scorer, error) {
	rows := inferenceRows(graph.Size(t.net.Input()), samples)
	plan, err := t.net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: threads})
	if err != nil {
		return scorer{}, err
	}
	width := t.net.Output()[0]
	outputs := make([]float32, rows*width)
	givesProbabilities := t.model.Softmax && t.net == t.model.Net
	add := func(sums *tally, answers answerTable, b *data.Batch) error {
		if err := plan.Run(outputs, b.Input); err != nil {
			return err
		}
		for row, label := range b.Labels {
			out := t.model.ClassScores(outputs[row*width:][:width])
			if givesProbabilities {
				takeLogs(out)
			}
			if label < len(out) {
				sums.addLabel(out, label, t.loss)
			}
			if answers != nil {
				answers.set(b.Samples[row], label, out, givesProbabilities)
			}
		}
		return nil
	}
	return scorer{rows: rows, bytes: link.Pending(plan), add: add, close: plan.Close}, nil
}

// takeLogs turns probabilities into scores. A probability that was rounded to 0 gets a finite one.
func takeLogs(probabilities []float32) {
	for i, p := range probabilities {
		probabilities[i] = float32(math.Log(max(float64(p), math.SmallestNonzeroFloat32)))
	}
}

func (s *tensorRows) scorer(_ *task, samples, threads int) (scorer, error) {
	rows := 1
	if s.net.Signature().Batched { // or else rows might affect each other, as they do not in training
		rows = inferenceRows(s.RowSize(), samples)
	}
	runner, err := s.net.Runner(nn.PlanConfig{MaxBatch: rows, Threads: threads})
	if err != nil {
		return scorer{}, err
	}
	size := graph.Size(s.target.shape)
	add := func(sums *tally, answers answerTable, b *data.Batch) error {
		if len(b.Samples) == 0 {
			return nil
		}
		batch := s.cut(b, 0, len(b.Samples))
		outputs, err := runner.Run(batch.Inputs)
		if err != nil {
			return err
		}
		out := executor.Floats(outputs[s.target.output].Bytes())
		for row := range b.Samples {
			if s.target.loss.TakesLabels() {
				sums.addLabel(out[row*size:][:size], batch.Labels[row], s.target.loss)
			} else {
				sums.addTargets(out[row*size:][:size], batch.Targets[row*size:], s.target.loss)
			}
			if answers != nil {
				answers.set(b.Samples[row], batch.Labels[row], out[row*size:][:size], false)
			}
		}
		return nil
	}
	packed := weightBytes(s.net) // an estimate, since a Runner compiles only when it runs
	return scorer{rows: rows, bytes: packed, add: add, close: runner.Close}, nil
}
