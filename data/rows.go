package data

import "context"

// Rows are samples that are not images, such as feature vectors: each is a label and a fixed number of values.
// A [Loader] reads them straight into its batches, for a training loop of your own. They may be [Sharded].
type Rows interface {
	// Len returns the number of samples.
	Len() int
	// RowSize returns the number of values in a sample, which is at least 1.
	RowSize() int
	// ReadRow fills dst with the values of sample i. It is safe for concurrent use.
	ReadRow(ctx context.Context, i int, dst []float32) (label int, err error)
}

// A list is a Dataset or Rows.
type list interface{ Len() int }

// samples returns whichever of the two the loader reads.
func (l *Loader) samples() list {
	if l.Rows != nil {
		return l.Rows
	}
	return l.Dataset
}

// rowSize returns the input values of one sample.
func (l *Loader) rowSize() int {
	if l.Rows != nil {
		return l.Rows.RowSize()
	}
	return len(l.Preprocess.Mean) * l.Preprocess.Crop * l.Preprocess.Crop
}
