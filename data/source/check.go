package source

import (
	"context"
	"errors"
	"io/fs"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
)

// Check reads and decodes every sample of a dataset, and reports each problem. It returns the number of samples.
// It goes on past a shard that would make [Open] fail.
func Check(ctx context.Context, spec string, c Config, report func(wds.Problem)) (int, error) {
	if kind, _ := KindOf(spec); kind == Shards {
		return wds.Check(ctx, spec, c.Shards, c.Fields, report)
	}
	d, err := Open(ctx, spec, c)
	if err != nil {
		return 0, err
	}
	defer d.Close()

	var e data.Example
	for row := range d.Len() {
		err := d.Read(ctx, row, &e)
		if ctx.Err() != nil {
			return row, context.Cause(ctx)
		}
		if err != nil {
			report(d.problem(row, err))
		}
		c.progress(Progress{Task: "checking", Done: int64(row + 1), Total: int64(d.Len())})
	}
	return d.Len(), nil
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
