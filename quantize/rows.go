package quantize

import (
	"context"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/quantize/internal/qdq"
	"github.com/gaggle-ml/gaggle/tensor"
)

type tensors = map[string]tensor.Tensor

// rows are the inputs of some calls of a model, which are read anew for each pass.
type rows struct {
	count int
	read  func(ctx context.Context) qdq.Rows
}

// each reports its progress in a task, and ends with an error if the context does.
func (r rows) each(ctx context.Context, task string, progress func(string, int, int)) qdq.Rows {
	return func(yield func(tensors, error) bool) {
		done := 0
		for inputs, err := range r.read(ctx) {
			progress(task, done, r.count)
			done++
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			if !yield(inputs, err) || err != nil {
				return
			}
		}
	}
}

// first returns up to n of the rows.
func (r rows) first(ctx context.Context, n int) (all []tensors, err error) {
	for inputs, err := range r.read(ctx) {
		if err != nil {
			return nil, err
		}
		all = append(all, inputs)
		if len(all) == n {
			break
		}
	}
	return all, nil
}

// divide draws up to so many of n rows, but no more than half, and then up to so many of the others.
// Each list is in order, which suits shards.
func divide(n, calibrate, compare int, seed uint64) (calibration, others []int) {
	order := mix.Rand(seed, "quantize").Perm(n)
	cut := min(calibrate, n/2)
	calibration, others = order[:cut], order[cut:min(cut+compare, n)]
	slices.Sort(calibration)
	slices.Sort(others)
	return calibration, others
}

// draw returns up to so many of n rows, in order.
func draw(n, most int, seed uint64) []int {
	_, drawn := divide(n, 0, most, seed)
	return drawn
}
