package models

// Answers count what a classifier made of its validation rows. A server compares its own answers with them.
// Training and quantizing record them, and so can any program, from the Report of train.Classify.
type Answers struct {
	// These have an element for each class.
	Predicted []int `json:"predicted"` // the rows that the model took for it
	Samples   []int `json:"samples"`   // the rows that have it as their label
	Correct   []int `json:"correct"`   // the rows that are among both

	// A row's confidence is the probability of the class that it was taken for. Confidence counts the rows in each of
	// ten bands, which end at 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99 and 1.
	Confidence     []int   `json:"confidence"`
	MeanConfidence float64 `json:"mean_confidence"`
}
