package train

import (
	"context"
	"math"

	"github.com/gaggle-ml/gaggle/data"
)

// countClasses finds how many training samples each class has, unless a checkpoint has said. The ranks share the work.
func (t *Trainer) countClasses(ctx context.Context) error {
	if t.at.Counts != nil {
		return nil
	}
	const rows = 64
	c := &t.config
	loader := t.ranks.loaderOnce(t.samples.Len(), rows, c.Workers, math.MaxInt) // training reports what is damaged
	t.samples.attach(&loader)
	if loader.Rows == nil {
		loader.Rows = classRowsOf(loader.Dataset)
	}

	counts := make([]int64, t.samples.classes(t.net))
	for batch, loadErr := range loader.Epoch(ctx, 0) {
		if _, err := t.ranks.vote(ctx, batch, loadErr, len(counts), false); err != nil {
			return err
		}
		for _, label := range batch.Labels {
			counts[label]++
		}
	}
	t.at.Counts = counts
	return sum(t.ranks, counts)
}

// classRows gives a loader the classes of a dataset, without its images.
type classRows struct{ data.Dataset[int] }

func classRowsOf(d examples) data.Rows {
	rows := classRows{data.ClassesOf(d)}
	if shards, ok := d.(data.Sharded); ok {
		return struct {
			data.Rows
			data.Sharded
		}{rows, shards}
	}
	return rows
}

func (classRows) RowSize() int { return 1 }

func (r classRows) ReadRow(ctx context.Context, i int, _ []float32) (label int, err error) {
	err = r.Read(ctx, i, &label)
	return label, err
}

// weigh returns the weights of this rank's rows of a batch, which has total rows over all ranks. Each is inverse to the
// size of its class. They add up to total, so the loss is a weighted mean, and a rare row cannot make a step too long.
func (t *Trainer) weigh(labels []int, total int) ([]float32, error) {
	inverse := func(label int) float64 { return 1 / float64(max(t.at.Counts[label], 1)) }
	t.weightSum[0] = 0
	for _, label := range labels {
		t.weightSum[0] += inverse(label)
	}
	if err := t.ranks.Sum(t.weightSum[:]); err != nil {
		return nil, err
	}
	for row, label := range labels {
		t.rowWeights[row] = float32(inverse(label) * float64(total) / t.weightSum[0])
	}
	return t.rowWeights[:len(labels)], nil
}
