package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/survey"
	"github.com/gaggle-ml/gaggle/data/source/internal/archive"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/vision"
)

// Check reads and decodes every sample of a dataset, on all cores, and reports each problem in the data's order.
// It reads all splits, unless c asks for one. It goes on past a shard that would make [Open] fail.
func Check(ctx context.Context, spec string, c Config, report func(split string, p wds.Problem)) (*Findings, error) {
	ctx = c.withNotice(ctx)
	k := &checker{spec: spec, report: report, tally: newTally()}
	first, err := k.checkOne(ctx, c)
	if c.Test || c.Split != "" {
		return k.findings(), err
	}
	if err != nil && (first.split != "" || first.splits == nil) { // otherwise it only has no training split
		return nil, err
	}

	for _, c.Split = range first.otherSplits(spec) {
		d, err := k.checkOne(ctx, c)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
		case errors.Is(err, errUnlabelled), roleOf(c.Split) == forTesting: // whose labels are often withheld
			k.warnf("the split %s was not checked: %v", c.Split, err)
		default:
			k.begin(c.Split, nil)
			k.problem(wds.Problem{Shard: d.name, Text: err.Error()})
		}
	}
	return k.findings(), nil
}

// otherSplits returns the splits that were not opened.
func (d *Dataset) otherSplits(spec string) []string {
	splits := d.Splits()
	if d.kind == HDF5 && d.config.ImageKey == "" && d.config.LabelKey == "" { // Open lists them only if it must
		var listed Dataset
		_, _ = listed.pickArrays(spec)
		splits = listed.splits
	}
	return slices.DeleteFunc(splits, func(split string) bool { return split == d.split })
}

// A checker checks the splits of a dataset, one after another.
type checker struct {
	*tally
	spec   string
	report func(split string, p wds.Problem)
}

func (k *checker) problem(p wds.Problem) {
	k.current().Problems++
	k.report(k.current().Name, p)
}

// checkOne checks the split that c picks. Even with an error, it returns what it has learnt of the data's splits.
func (k *checker) checkOne(ctx context.Context, c Config) (*Dataset, error) {
	d, spec, err := locate(ctx, k.spec, c)
	if err != nil {
		return d, err
	}
	if d.kind == Shards {
		located := *d // before a split of the shards is picked
		if err := k.checkShards(ctx, d, spec); !errors.Is(err, survey.ErrArchive) {
			return d, err
		}
		*d = located
	}
	d.checking = true
	if err := d.open(ctx, spec); err != nil {
		return d, err
	}
	defer d.Close()
	c.noticef("Data %s", d.Summary(ctx))
	k.begin(d.split, d.labels)
	k.current().Samples = d.Len()
	for _, p := range d.unsound {
		k.problem(p)
	}
	if files, ok := d.files.(classFolders); ok && len(files.Foreign()) > 0 {
		k.warnf("%s also has %s", d.title(), files.Foreign())
	}
	return d, k.checkRows(ctx, d)
}

// title returns the dataset's name, with its split.
func (d *Dataset) title() string {
	if d.split == "" {
		return d.name
	}
	return fmt.Sprintf("%s (split %s)", d, d.split)
}

// checkShards streams shards, and so needs neither their index to be right nor room in the cache.
func (k *checker) checkShards(ctx context.Context, d *Dataset, spec string) error {
	begin := func(labels []string) error {
		if err := d.checkSplit(); err != nil {
			return err
		}
		k.begin(d.split, labels)
		return nil
	}
	ctx = survey.WithTrace(ctx, &survey.Trace{IsArchive: archive.HoldsFolders, Begin: begin, Visit: k.add})
	samples, err := wds.Check(ctx, spec, d.shardConfig(spec), d.config.Fields, k.problem)
	if err != nil {
		return err
	}
	k.current().Samples = samples
	d.classes = len(k.current().Classes)
	d.config.noticef("Data %s", d.summary(samples))
	return nil
}

func (k *checker) checkRows(ctx context.Context, d *Dataset) error {
	queue := survey.NewQueue()
	for row := 0; row < d.Len() && ctx.Err() == nil; row++ {
		queue.Go(func(scratch *data.Example) func() {
			picture, err := d.picture(ctx, row, scratch)
			return func() {
				if err != nil && ctx.Err() == nil {
					k.problem(d.problem(row, err))
				}
				k.add(picture)
				d.config.progress(Progress{Task: "checking", Done: int64(row + 1), Total: int64(d.Len())})
			}
		})
	}
	queue.Wait()
	return context.Cause(ctx)
}

// picture reads a row into e, and sums it up.
func (d *Dataset) picture(ctx context.Context, row int, e *data.Example) (p survey.Picture, err error) {
	var stored data.Encoded
	files := d.Encoded()
	if files == nil || files.Read(ctx, row, &stored) != nil || vision.Decode(&e.Image, stored.File) != nil {
		err = d.Read(ctx, row, e) // which words the error, if there is one
	}
	if err == nil {
		p.Measure(&e.Image, stored.File)
	}

	switch {
	case d.files != nil:
		p.File, p.Class = d.files.FullPath(row), d.className(d.files.Class(row))
	case err == nil:
		p.File, p.Class = d.title()+": "+rowKey(row), d.className(e.Label)
	}
	return p, err
}

// className returns a class's name, or else its number.
func (d *Dataset) className(class int) string {
	if 0 <= class && class < len(d.labels) {
		return d.labels[class]
	}
	return strconv.Itoa(class)
}

// problem describes a row that could not be read.
func (d *Dataset) problem(row int, err error) wds.Problem {
	p := wds.Problem{Shard: d.name, Member: rowKey(row), Text: err.Error()}
	if d.files != nil {
		p.Member = d.files.Path(row)
	}
	if file, ok := errors.AsType[*fs.PathError](err); ok { // Member has the path already
		p.Text = file.Err.Error()
	}
	return p
}
