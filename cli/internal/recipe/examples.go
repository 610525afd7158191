package recipe

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// Examples returns a dataset's samples with the class numbers of a model, unless the two cannot go together.
func Examples(
	ctx context.Context, d *source.Dataset, m *models.Info, notice func(string),
) (data.Dataset[data.Example], error) {
	examples, err := train.MatchClasses(m, d, notice)
	if err != nil {
		return nil, err
	}
	if err := checkImageSize(ctx, d, m); err != nil {
		return nil, err
	}
	if match := classes.Find(d.Labels(), classes.Names(m.Labels, m.ClassCount())); match.Found == 0 {
		return examples, checkClassCount(d, m)
	}
	return examples, nil
}

// Record notes in a model that it has seen the rows that arrived first, and that training may have used any of the
// first tainted ones, even those that are kept for validation.
func Record(ctx context.Context, d *source.Dataset, m *models.Info, seen, tainted int) error {
	e := train.Exposure{Seen: d.First(seen), Tainted: d.First(tainted)}
	if d.Kind() == source.Builtin {
		e.Name = d.String()
	}
	return train.Record(ctx, m, d, e)
}

func isIDX(d *source.Dataset) bool { return d.Kind() == source.Builtin || d.Kind() == source.IDX }

// checkImageSize refuses IDX images of another size than a model of grey images takes. Scaling would not help it.
func checkImageSize(ctx context.Context, d *source.Dataset, m *models.Info) error {
	if !isIDX(d) || len(m.Preprocess.Mean) != 1 || d.Len() == 0 {
		return nil
	}
	var first data.Example // all have its size
	if err := d.Read(ctx, 0, &first); err != nil {
		return err
	}
	width, height := first.Image.Width, first.Image.Height
	if width != m.Preprocess.Crop || height != width {
		return fmt.Errorf("%s has images of %d×%d, and the %s model expects %[5]d×%[5]d",
			d, width, height, m.Architecture.Name, m.Preprocess.Crop)
	}
	return nil
}

// checkClassCount refuses data that is known to have more classes than a model.
func checkClassCount(d *source.Dataset, m *models.Info) error {
	if d.Classes() > m.ClassCount() {
		return fmt.Errorf("%s has labels up to %d, and the model has %d classes", d, d.Classes()-1, m.ClassCount())
	}
	return nil
}
