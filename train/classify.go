package train

import (
	"context"
	"errors"
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
)

// A Report says what a classifier made of each sample, and of each class.
type Report struct {
	Score
	Predictions []Prediction // in the order of the rows, without those that were skipped
	Classes     []ClassScore // the model's, in its order, and then any that only the data has
}

// A Prediction is a classifier's answer for one sample. It is right if Class equals Label.
type Prediction struct {
	Row         int     // in the dataset
	Label       int     // the sample's class, as an index of [Report.Classes]
	Class       int     // the one with the greatest score, or -1 if the scores are not finite
	Probability float64 // that the model gave to Class
}

// A ClassScore says how well a model knows one class.
type ClassScore struct {
	Name      string `json:"name"`
	Samples   int    `json:"samples"`   // that have this label
	Correct   int    `json:"correct"`   // of those, the ones that the model got right
	Predicted int    `json:"predicted"` // the samples of any label that the model took for this class
}

// Recall returns the share of the class's samples that the model got right. It is 0 if there are none.
func (c ClassScore) Recall() float64 { return float64(c.Correct) / float64(max(c.Samples, 1)) }

// Precision returns the share of the predictions of the class that were right. It is 0 if there are none.
func (c ClassScore) Precision() float64 { return float64(c.Correct) / float64(max(c.Predicted, 1)) }

// balancedAccuracy returns the mean recall of the classes that have samples.
func (r Report) balancedAccuracy() float64 {
	sum, n := 0.0, 0
	for _, class := range r.Classes {
		if class.Samples > 0 {
			sum += class.Recall()
			n++
		}
	}
	return sum / float64(max(n, 1))
}

// Answers summarises a report on m, in the form of [models.Info.Answers].
func (r Report) Answers(m *models.Model) *models.Answers {
	count := m.ClassCount()
	a := &models.Answers{
		Predicted: make([]int, count), Samples: make([]int, count), Correct: make([]int, count),
		Confidence: make([]int, len(scores.BandEnds)),
	}
	rows, sum := 0, 0.0
	for _, p := range r.Predictions {
		if p.Label < count {
			a.Samples[p.Label]++
		}
		if p.Class < 0 || p.Class >= count {
			continue
		}
		a.Predicted[p.Class]++
		if p.Class == p.Label {
			a.Correct[p.Class]++
		}
		a.Confidence[scores.Band(p.Probability)]++
		rows++
		sum += p.Probability
	}
	a.MeanConfidence = sum / float64(max(rows, 1))
	return a
}

// maxLabel bounds the labels that Classify takes, since a Report has an entry for each number up to the greatest.
const maxLabel = 1 << 20

// Classify is like [Evaluate], and also keeps each prediction. The data may have classes that the model lacks:
// their samples count as wrong, and have no part in the loss.
func Classify(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c EvalConfig) (Report, error) {
	if d.Len() == 0 {
		return Report{}, errors.New("there are no samples to score")
	}
	d, names, err := matchAll(m, d)
	if err != nil {
		return Report{}, err
	}
	t, s, err := scoringTask(m, d)
	if err != nil {
		return Report{}, err
	}
	return t.classify(ctx, s, c, names)
}

// matchAll numbers a dataset's classes as a model does, with those that it lacks after its own.
// It also returns the names that it knows for those numbers.
func matchAll(m *models.Model, d examples) (examples, []string, error) {
	labels, names := data.Labels(d), namesFor(m, d)
	if match := classes.Find(labels, names); match.Found > 0 {
		return renumber(d, match.Numbers, len(match.All)), match.All, match.Err()
	}
	if len(labels) > len(names) { // they match by position
		names = append(names, labels[len(names):]...)
	}
	return d, names, nil
}

// classify is like evaluate, for a loss that takes labels. A class beyond names goes by its number.
func (t *task) classify(ctx context.Context, s source, c EvalConfig, names []string) (Report, error) {
	table := make(answerTable, s.Len()*answerSize)
	sums, err := t.pass(ctx, s, c, table, maxLabel)
	if err != nil {
		return Report{}, err
	}
	r := Report{Predictions: table.predictions()}
	loss := sums.score().Loss
	sums[tallySamples] = float64(len(r.Predictions)) // with those of classes that the model lacks
	r.Score = sums.score()
	r.Loss = loss

	count := max(s.classes(t.net), t.model.ClassCount(), len(names))
	for _, p := range r.Predictions {
		count = max(count, p.Label+1)
	}
	r.Classes = countByClass(r.Predictions, classes.Names(names, count))
	r.Balanced = r.balancedAccuracy()
	return r, nil
}

func countByClass(predictions []Prediction, names []string) []ClassScore {
	all := make([]ClassScore, len(names))
	for class, name := range names {
		all[class].Name = name
	}
	for _, p := range predictions {
		all[p.Label].Samples++
		if p.Class >= 0 {
			all[p.Class].Predicted++
		}
		if p.Class == p.Label {
			all[p.Label].Correct++
		}
	}
	return all
}

// An answerTable holds a Prediction for each row of a dataset. A rank leaves the rows of others zero, so that the sum
// of their tables is the whole.
type answerTable []float64

// The elements of a row of an answerTable.
const (
	answerScored = iota // 1 unless the row was skipped
	answerLabel
	answerClass
	answerProbability
	answerSize
)

// set records a model's scores for a row. If they are the logs of its own probabilities, it keeps those as they are,
// since a sigmoid's do not add up to 1.
func (t answerTable) set(row, label int, out []float32, areLogs bool) {
	answer := t[row*answerSize:][:answerSize]
	answer[answerScored] = 1
	answer[answerLabel] = float64(label)
	answer[answerClass] = -1
	if !scores.Finite(out) {
		return
	}
	best := scores.Best(out)
	logProbability := float64(out[best])
	if !areLogs {
		logProbability -= scores.LogSumExp(out)
	}
	answer[answerClass] = float64(best)
	answer[answerProbability] = math.Exp(logProbability)
}

func (t answerTable) predictions() []Prediction {
	rows := len(t) / answerSize
	all := make([]Prediction, 0, rows)
	for row := range rows {
		if a := t[row*answerSize:]; a[answerScored] > 0 {
			all = append(all, Prediction{row, int(a[answerLabel]), int(a[answerClass]), a[answerProbability]})
		}
	}
	return all
}
