package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// Tensors says what a model learns from named tensors.
//
// A sample has a tensor for each input of the model, of that input's name and type, and one named "target".
// The first sample fixes any free sizes, so pad sequences to one length. The target, which may be of any type, is what
// the model's first output should be: the number of a class if the loss takes labels, and else values in the output's
// shape. A scalar stands for a vector of one.
//
// A sample that differs from this, or that holds a NaN or an infinity, counts as [data.ErrDamaged].
type Tensors struct {
	Loss       nn.Loss
	Data       data.Dataset[data.Tensors]
	Validation data.Dataset[data.Tensors] // if set, it is scored after each epoch
}

// RunTensors is [Run] for named tensors.
func RunTensors(ctx context.Context, m *models.Model, d Tensors, c Config) (Status, error) {
	t, err := NewTensors(ctx, m, d, c)
	if err != nil {
		return Status{}, err
	}
	return t.finish(ctx)
}

// NewTensors is [New] for named tensors. The settings that are for images must not be set.
func NewTensors(ctx context.Context, m *models.Model, d Tensors, c Config) (*Trainer, error) {
	switch {
	case d.Data == nil:
		return nil, errors.New("there are no samples to train on")
	case c.Augment != nil || c.HeadOnly:
		return nil, errors.New("the settings Augment and HeadOnly are for images, and the samples are tensors")
	case c.Balance && !d.Loss.TakesLabels():
		return nil, fmt.Errorf("the setting Balance weights classes, and the loss %v has none", d.Loss)
	case c.Validation != nil:
		return nil, errors.New("the setting Validation is for images: use Tensors.Validation")
	case d.Validation != nil && d.Validation.Len() == 0:
		return nil, errors.New("there are no samples to validate on")
	}
	if err := c.complete(d.Data.Len()); err != nil {
		return nil, err
	}
	samples, err := newTensorRows(ctx, m, d.Data, d.Loss)
	if err != nil {
		return nil, err
	}
	t := task{model: m, net: m.Net, loss: d.Loss, samples: samples}
	if d.Validation != nil {
		t.validation, err = newTensorRows(ctx, m, d.Validation, d.Loss)
		if err != nil {
			return nil, fmt.Errorf("for validation: %w", err)
		}
	}
	return newTrainer(ctx, t, c)
}

// EvaluateTensors is [Evaluate] for named tensors, which [Tensors] describes.
func EvaluateTensors(
	ctx context.Context, m *models.Model, d data.Dataset[data.Tensors], loss nn.Loss, c EvalConfig,
) (Score, error) {
	if d.Len() == 0 {
		return Score{}, errors.New("there are no samples to score")
	}
	samples, err := newTensorRows(ctx, m, d, loss)
	if err != nil {
		return Score{}, err
	}
	t := task{model: m, net: m.Net, loss: loss}
	return t.evaluate(ctx, samples, c)
}

// ByLoss is like [ByAccuracy], for named tensors. Each model's score is its loss with a minus sign, so that the higher
// is the better. A candidate whose loss is not finite is an error, and any other beats a live model whose loss is not.
func ByLoss(
	d data.Dataset[data.Tensors], loss nn.Loss, c EvalConfig,
) func(ctx context.Context, candidate, live *models.Model) (float64, float64, error) {
	return func(ctx context.Context, candidate, live *models.Model) (float64, float64, error) {
		first, err := EvaluateTensors(ctx, candidate, d, loss, c)
		if err != nil {
			return 0, 0, err
		}
		if !first.Finite() {
			return 0, 0, fmt.Errorf("the new model's loss is %v", first.Loss)
		}
		second, err := EvaluateTensors(ctx, live, d, loss, c)
		if err != nil {
			return 0, 0, fmt.Errorf("for the live model: %w", err)
		}
		if first.Samples == 0 || first.Samples != second.Samples { // a sample that does not fit a model may be skipped
			return 0, 0, fmt.Errorf("of the %d samples, the new model was scored on %d and the live one on %d",
				d.Len(), first.Samples, second.Samples)
		}
		if !second.Finite() {
			second.Loss = math.Inf(1)
		}
		return -first.Loss, -second.Loss, nil
	}
}

// checkOutput returns an error unless a loss can be taken of a model's first output.
func checkOutput(m *models.Model, loss nn.Loss) error {
	if loss > nn.BCE {
		return fmt.Errorf("there is no loss %v", loss)
	}
	if m.Net == nil {
		return errors.New("the model has no Net")
	}
	last := link.Graph(m.Net).Outputs[0].Node.Op
	if last == graph.Softmax && loss.TakesLabels() || last == graph.Sigmoid && loss == nn.BCE {
		return fmt.Errorf("the model ends in a %v, and %v needs the scores before it: leave it out", last, loss)
	}
	return nil
}
