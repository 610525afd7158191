package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/data/wds"
)

// Check reads every sample of a dataset, and reports each problem. It returns the number of samples.
func Check(ctx context.Context, spec string, split idx.Split, o Options, report func(wds.Problem)) (int, error) {
	if kind, _ := KindOf(spec); kind == Shards {
		return wds.Check(ctx, spec, o.ShardConfig(), o.Fields, report)
	}
	s, err := Open(ctx, spec, split, o)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	var e data.Example
	for row := range s.Len() {
		err := s.Examples.Read(ctx, row, &e)
		if ctx.Err() != nil {
			return row, context.Cause(ctx)
		}
		if err != nil {
			p := wds.Problem{Shard: spec, Member: rowKey(row), Text: err.Error()}
			if s.folder != nil {
				p.Member = s.folder.Path(row)
			}
			if file, ok := errors.AsType[*fs.PathError](err); ok {
				p.Text = file.Err.Error()
			}
			report(p)
		}
		if o.Display.Due() {
			o.Display.Progress("checking", int64(row), int64(s.Len()), fmt.Sprintf("%d of %d samples", row, s.Len()))
		}
	}
	return s.Len(), nil
}
