package train

import (
	"context"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A task is what a Trainer fits, and to what.
type task struct {
	model *models.Model // what is saved
	// net is what is trained and kept in checkpoints. It has the model's own weights, unless there is a head.
	net  *nn.Net
	loss nn.Loss
	head *head // nil unless only the last layer is trained

	samples    source
	validation source // nil if there is none
}

// A source is a dataset, as one Net reads it.
type source interface {
	Len() int
	// attach gives a loader the samples. All else about it has been set.
	attach(l *data.Loader)
	// cut returns the inputs, and the labels or targets, of a range of the rows that such a loader gave.
	// They are valid until the next call.
	cut(b *data.Batch, start, end int) nn.Batch
	// inputShapes returns the shape of a row of each input, if the data fixes those.
	inputShapes() map[string][]int
	// classes returns the bound on the labels that such a loader may give for a Net.
	classes(net *nn.Net) int
	// blame adds to the error of a Net the sample of a batch that caused it, if it can tell.
	blame(b *data.Batch, err error) error
	// scorer returns a way to score a task's Net on so many samples.
	scorer(t *task, samples, threads int) (scorer, error)
	// describe adds the settings of the data and its preparation that a resumed run must keep. Among them is "data",
	// in which dataID, unless it is empty, takes the place of a checksum of the first samples.
	describe(ctx context.Context, s settings, dataID string) error
}

// labelled is a part of any source whose rows are a classifier's one input, just as the loader gives them.
type labelled struct{}

func (labelled) cut(b *data.Batch, start, end int) nn.Batch {
	rowSize := len(b.Input) / max(len(b.Labels), 1)
	return nn.Batch{Input: b.Input[start*rowSize : end*rowSize], Labels: b.Labels[start:end]}
}

func (labelled) inputShapes() map[string][]int { return nil }

func (labelled) classes(net *nn.Net) int { return net.Output()[0] }

func (labelled) blame(_ *data.Batch, err error) error { return err }

// updateModel gives the model the weights that have been trained, if they are not its own.
func (t *task) updateModel() error {
	if t.head == nil {
		return nil
	}
	return t.head.update(t.net, t.model)
}

// scored returns the task whose Net gives the answers that the saved model will.
func (t *task) scored() *task {
	if t.head == nil {
		return t
	}
	return layerTask(t.head.plain)
}
