package train

import (
	"context"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
)

// ByAccuracy returns a comparison of two models on the same samples, for a registry's rule of promotion.
// Each is scored by [Evaluate], so it must have every class of the dataset.
func ByAccuracy(
	d data.Dataset[data.Example], c EvalConfig,
) func(ctx context.Context, a, b *models.Model) (float64, float64, error) {
	return func(ctx context.Context, a, b *models.Model) (float64, float64, error) {
		first, err := Evaluate(ctx, a, d, c)
		if err != nil {
			return 0, 0, err
		}
		second, err := Evaluate(ctx, b, d, c)
		return first.Accuracy, second.Accuracy, err
	}
}
