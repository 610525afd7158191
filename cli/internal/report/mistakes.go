package report

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/file/sheet"
	"github.com/gaggle-ml/gaggle/train"
)

// Data is the dataset that was scored.
type Data interface {
	data.Dataset[data.Example]
	String() string
	// SampleName returns the file or the key of a row.
	SampleName(ctx context.Context, row int) (string, error)
}

// mistakes returns the wrong predictions, the most confident first.
func (r *Report) mistakes() []train.Prediction {
	wrong := slices.DeleteFunc(slices.Clone(r.Predictions), func(p train.Prediction) bool { return p.Class == p.Label })
	slices.SortStableFunc(wrong, func(a, b train.Prediction) int { return cmp.Compare(b.Probability, a.Probability) })
	return wrong
}

// describeEach returns what describe makes of each prediction. It calls that in the order of the rows, so that no
// shard is fetched twice.
func describeEach[T any](all []train.Prediction, describe func(train.Prediction) (T, error)) ([]T, error) {
	order := make([]int, len(all))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(all[i].Row, all[j].Row) })

	results := make([]T, len(all))
	for _, i := range order {
		result, err := describe(all[i])
		if err != nil {
			return nil, err
		}
		results[i] = result
	}
	return results, nil
}

// WriteMistakes writes a row of CSV for each wrong sample, the most confident first.
func (r *Report) WriteMistakes(ctx context.Context, w io.Writer) error {
	names := r.names()
	rows, err := describeEach(r.mistakes(), func(p train.Prediction) ([]string, error) {
		file, err := r.Data.SampleName(ctx, p.Row)
		probability := strconv.FormatFloat(p.Probability, 'f', 6, 64)
		return []string{file, names[p.Label], names[p.Class], probability, strconv.Itoa(p.Row)}, err
	})
	if err != nil {
		return err
	}
	return sheet.WriteCSV(w, slices.Insert(rows, 0, []string{"file", "label", "prediction", "probability", "row"}))
}
