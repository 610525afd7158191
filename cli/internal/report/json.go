package report

import "github.com/gaggle-ml/gaggle/train"

// maxMatrix is the most classes for which the result has a confusion matrix, which then takes 50 MB of JSON.
const maxMatrix = 5000

type classResult struct {
	train.ClassScore
	Recall    float64 `json:"recall"`
	Precision float64 `json:"precision"`
}

// Result returns the keys of the result in JSON. A recall or a precision of no samples is 0, as in scikit-learn.
func (r *Report) Result() map[string]any {
	classes := make([]classResult, len(r.Classes))
	for class, c := range r.Classes {
		classes[class] = classResult{c, c.Recall(), c.Precision()}
	}
	return map[string]any{
		"samples":           r.Samples,
		"accuracy":          r.Accuracy,
		"top5":              r.Top5,
		"loss":              r.Loss,
		"accuracy_interval": r.interval(),
		"balanced_accuracy": r.Balanced,
		"classes":           classes,
		"confusion":         r.wholeMatrix(),
		"seen":              r.Seen,
	}
}

// wholeMatrix returns the counts by label and then by prediction, or nil if there are too many classes.
func (r *Report) wholeMatrix() [][]int32 {
	if len(r.Classes) > maxMatrix {
		return nil
	}
	rows := make([][]int32, len(r.Classes))
	for label := range rows {
		rows[label] = make([]int32, len(r.Classes))
	}
	for _, p := range r.Predictions {
		rows[p.Label][p.Class]++
	}
	return rows
}
