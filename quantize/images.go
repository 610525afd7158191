package quantize

import (
	"context"
	"errors"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize/internal/qdq"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

// maxAccuracyRows is the most rows on which classifiers are compared.
const maxAccuracyRows = 10_000

type examples = data.Dataset[data.Example]

var errNoneCompared = errors.New("there are no rows to compare on")

// Images quantizes a model that takes images. It calibrates on a sample of d, and compares on validation or, if that is
// nil, on other rows of d, by preference ones that the model was not trained on. Accuracy judges a classifier, whose
// classes match the data's as in [train.Classify], and the agreement of its outputs judges any other model.
//
// With [ErrInaccurate], the Result is that of the last attempt.
func Images(ctx context.Context, m *models.Model, d, validation data.Dataset[data.Example], c Config) (
	*models.Model, Result, error,
) {
	if !m.TakesImages() {
		return nil, Result{}, errors.New("the model takes tensors, and not images")
	}
	if validation == nil {
		var err error
		d, validation, err = splitByHistory(ctx, m, d)
		if err != nil {
			return nil, Result{}, err
		}
	}
	j := &job{Config: c.withDefaults(), source: m}
	most := maxAgreementRows
	if m.Kind == models.Classifier {
		most = maxAccuracyRows
	}
	calibration, others := divide(d.Len(), j.Rows, most, j.Seed)
	switch {
	case validation != nil:
		calibration, others = draw(d.Len(), j.Rows, j.Seed), draw(validation.Len(), most, j.Seed)
	case len(calibration) == 0:
		return nil, Result{}, errTooFew(d.Len())
	default:
		validation = d
	}
	validation = data.Subset(validation, others)

	j.calibration = j.images(data.Subset(d, calibration))
	j.compare = j.byAgreement(j.images(validation))
	if m.Kind == models.Classifier {
		j.compare = j.byAccuracy(validation)
	}
	return j.run(ctx)
}

// splitByHistory returns the rows that a model was trained on, and the others, on which it is less sure and so easier
// to sway. Unless there are some of the first, and a twentieth of the second, it returns d and nil.
func splitByHistory(ctx context.Context, m *models.Model, d examples) (trained, others examples, err error) {
	if len(m.Seen) == 0 {
		return d, nil, nil
	}
	history, err := train.HistoryOf(ctx, &m.Info, d)
	if err != nil {
		return nil, nil, err
	}
	rows := map[bool][]int{}
	for row := range d.Len() {
		rows[history.Tainted(row)] = append(rows[history.Tainted(row)], row)
	}
	if len(rows[true]) == 0 || len(rows[false]) < d.Len()/20+1 {
		return d, nil, nil
	}
	return data.Subset(d, rows[true]), data.Subset(d, rows[false]), nil
}

// images returns a dataset's images, as the source prepares them.
func (j *job) images(d examples) rows {
	name := j.source.Net.Signature().Inputs[0].Name
	shape := append([]int{1}, j.source.Preprocess.Shape()...)
	return rows{d.Len(), func(ctx context.Context) qdq.Rows {
		return func(yield func(tensors, error) bool) {
			loader := data.Loader{
				Dataset: d, Preprocess: j.source.Preprocess,
				BatchSize: 1, NoShuffle: true, Workers: j.Workers, MaxSkips: j.MaxSkips,
			}
			for batch, err := range loader.Epoch(ctx, 0) {
				if err != nil {
					yield(nil, err)
					return
				}
				if len(batch.Samples) > 0 && !yield(tensors{name: tensor.Of(slices.Clone(batch.Input), shape...)}, nil) {
					return
				}
			}
		}
	}}
}

// byAccuracy returns a comparison of a classifier with the source, which it scores only once.
// The comparison also gives the classifier its Answers.
func (j *job) byAccuracy(d examples) func(context.Context, *models.Model) (Result, error) {
	classify := func(ctx context.Context, m models.Model) (train.Report, error) {
		m.Labels = classes.Names(m.Labels, m.ClassCount()) // a class without a name matches one named by its number
		return train.Classify(ctx, &m, d, train.EvalConfig{Threads: j.Threads, Workers: j.Workers, MaxSkips: j.MaxSkips})
	}
	var source train.Report
	return func(ctx context.Context, m *models.Model) (r Result, err error) {
		if source.Samples == 0 {
			j.Progress("comparing", 0, 2)
			source, err = classify(ctx, *j.source)
			if err != nil {
				return Result{}, err
			}
		}
		j.Progress("comparing", 1, 2)
		quantized, err := classify(ctx, *m)
		if err != nil {
			return Result{}, err
		}
		switch {
		case source.Samples == 0:
			return Result{}, errNoneCompared
		case quantized.Samples != source.Samples:
			return Result{}, errors.New("the data changed while the models were compared")
		}

		m.Answers = quantized.Answers(m)
		same := 0
		for i, p := range source.Predictions {
			if p.Class >= 0 && p.Class == quantized.Predictions[i].Class {
				same++
			}
		}
		return Result{
			Compared: source.Samples, Labelled: true, Accuracy: quantized.Accuracy, FloatAccuracy: source.Accuracy,
			Agreement: float64(same) / float64(source.Samples),
		}, nil
	}
}
