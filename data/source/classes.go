package source

import (
	"context"
	"errors"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// Shards whose index does not count their classes are read through, if they are no more than this.
const (
	maxCountedSamples      = 200_000
	maxCountedRemoteShards = 16
)

// Classes returns one more than the greatest label. It is 0 for shards whose index does not say, until
// [Dataset.CountClasses] has read them.
func (d *Dataset) Classes() int { return d.classes }

// ClassesOf returns the class of each sample: see [data.ClassesOf].
func (d *Dataset) ClassesOf() data.Dataset[int] { return data.ClassesOf(d.examples) }

// CountClasses is like Classes, but reads the labels of shards if it must. It returns 0 for more than 200,000
// samples or 16 remote shards. It fails if classes that have no names outnumber both 65,536 and the samples.
// It must not run at the same time as itself or Classes.
func (d *Dataset) CountClasses(ctx context.Context) (int, error) {
	count, err := d.countClasses(ctx)
	if err == nil && count > len(d.labels) {
		err = classes.CheckCount(d, count, d.Len())
	}
	if err != nil {
		return 0, err
	}
	return count, nil
}

func (d *Dataset) countClasses(ctx context.Context) (int, error) {
	if d.classes > 0 || d.shards == nil {
		return d.classes, nil
	}
	if d.Len() > maxCountedSamples || d.shards.Remote() && len(d.Edges())-1 > maxCountedRemoteShards {
		return 0, nil
	}
	count := 0
	var unlabelled error // why the first sample without a class has none
	for sample, err := range d.Samples(ctx) {
		if errors.Is(err, data.ErrDamaged) {
			continue // training reports it, or skips it
		}
		if err != nil {
			return 0, err
		}
		class, err := d.config.Fields.Class(sample)
		if err == nil {
			count = max(count, class+1)
		} else if unlabelled == nil {
			unlabelled = err
		}
	}
	if count == 0 {
		return 0, unlabelled
	}
	d.classes = count
	return count, nil
}
