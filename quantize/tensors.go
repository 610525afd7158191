package quantize

import (
	"context"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/quantize/internal/qdq"
	"github.com/gaggle-ml/gaggle/tensor"
)

// maxAgreementRows is the most rows on which outputs are compared. Each gives many numbers, so few are enough.
const maxAgreementRows = 512

// Tensors quantizes any model, given inputs as a Runner takes them. It calibrates on up to half of their rows, and the
// agreement of the outputs for others judges. Unless the model's signature is Batched, the inputs are one call, which
// serves for both.
//
// With [ErrInaccurate], the Result is that of the last attempt.
func Tensors(ctx context.Context, m *models.Model, inputs map[string]tensor.Tensor, c Config) (
	*models.Model, Result, error,
) {
	j := &job{Config: c.withDefaults(), source: m}
	n, take, err := splitRows(m.Net, inputs)
	if err != nil {
		return nil, Result{}, err
	}
	calibration, others := divide(n, j.Rows, maxAgreementRows, j.Seed)
	if !m.Net.Signature().Batched {
		calibration = others
	}
	if len(calibration) == 0 {
		return nil, Result{}, errTooFew(n)
	}
	j.calibration, j.compare = take(calibration), j.byAgreement(take(others))
	return j.run(ctx)
}

func errTooFew(n int) error {
	return fmt.Errorf("expected at least 2 rows, to calibrate on one and compare on another, found %d", n)
}

func init() { link.QuantizeUnchecked = unchecked }

func unchecked(ctx context.Context, model any, inputs tensors, threads int) (any, error) {
	m := model.(*models.Model)
	j := &job{Config: Config{Rows: 1, Threads: threads}.withDefaults(), source: m}
	n, take, err := splitRows(m.Net, inputs)
	if err != nil {
		return nil, err
	}
	j.calibration = take(draw(n, j.Rows, j.Seed))
	q, err := j.calibrate(ctx)
	if err != nil {
		return nil, err
	}
	return j.build(q, nil)
}

// splitRows returns how many calls of a network some inputs make, and a function that takes some of those.
func splitRows(net *nn.Net, inputs tensors) (n int, take func([]int) rows, err error) {
	n = 1
	row := func(int) (tensors, error) { return inputs, nil }
	if net.Signature().Batched {
		d, err := data.FromTensors(inputs) // which checks that they have as many rows
		if err != nil {
			return 0, nil, err
		}
		n = d.Len()
		row = func(i int) (tensors, error) { return rowOf(inputs, i) }
	}
	return n, func(chosen []int) rows {
		each := func(yield func(tensors, error) bool) {
			for _, i := range chosen {
				if !yield(row(i)) {
					return
				}
			}
		}
		return rows{len(chosen), func(context.Context) qdq.Rows { return each }}
	}, nil
}

// rowOf returns a batch of one of the rows of some tensors.
func rowOf(whole tensors, i int) (row tensors, err error) {
	row = tensors{}
	for name, t := range whole {
		size := len(t.Bytes()) / t.Shape()[0]
		row[name], err = tensor.FromBytes(t.DType(), slices.Concat([]int{1}, t.Shape()[1:]), t.Bytes()[i*size:][:size])
		if err != nil {
			return nil, err
		}
	}
	return row, nil
}

// byAgreement returns a comparison of a model's outputs with the source's.
func (j *job) byAgreement(others rows) func(context.Context, *models.Model) (Result, error) {
	return func(ctx context.Context, m *models.Model) (Result, error) {
		source, err := j.source.Net.Runner(nn.PlanConfig{Threads: j.Threads})
		if err != nil {
			return Result{}, err
		}
		defer source.Close()
		quantized, err := m.Net.Runner(nn.PlanConfig{Threads: j.Threads})
		if err != nil {
			return Result{}, err
		}
		defer quantized.Close()

		a, compared := newAgreement(others.count), 0
		for inputs, err := range others.each(ctx, "comparing", j.Progress) {
			if err != nil {
				return Result{}, err
			}
			want, err := source.Run(inputs)
			if err != nil {
				return Result{}, err
			}
			got, err := quantized.Run(inputs)
			if err != nil {
				return Result{}, err
			}
			a.add(want, got)
			compared++
		}
		if compared == 0 {
			return Result{}, errNoneCompared
		}
		return Result{Compared: compared, Agreement: a.least()}, nil
	}
}
