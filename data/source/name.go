package source

import (
	"context"

	"github.com/gaggle-ml/gaggle/data/wds"
)

// SampleName returns what a person would find a row by: the path of its file, or else its key, as
// [Dataset.Samples] gives it. For shards, it reads the sample.
func (d *Dataset) SampleName(ctx context.Context, row int) (string, error) {
	switch {
	case d.files != nil:
		return d.files.FullPath(row), nil
	case d.shards != nil:
		var sample wds.Sample
		err := d.shards.Read(ctx, row, &sample)
		return sample.Key, err
	}
	return rowKey(row), nil
}
