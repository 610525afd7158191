package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// ranks connects a plan to a group. Each rank's gradients are already divided by the rows of the whole batch,
// so their plain sum is right however unevenly the batch splits.
type ranks struct {
	ctx        context.Context // it never ends, since that would break the group: the ranks vote to stop instead
	group      *dist.Group
	rank, size int

	pending []*dist.Work
	ballot  [3]float64
	waited  time.Duration
}

func newRanks(ctx context.Context, g *dist.Group) *ranks {
	if g == nil {
		return &ranks{size: 1}
	}
	return &ranks{ctx: context.WithoutCancel(ctx), group: g, rank: g.Rank(), size: g.Size()}
}

func sum[T tensor.Element](r *ranks, x []T) error {
	if r.size == 1 {
		return nil
	}
	start := time.Now()
	err := dist.AllReduce(r.ctx, r.group, x, dist.Sum)
	r.waited += time.Since(start)
	return err
}

// SumGradients sums a bucket in the background, unless it is so small that handing it over would take as long.
func (r *ranks) SumGradients(bucket []float32) error {
	const small = 1 << 17
	if len(bucket) < small {
		return sum(r, bucket)
	}
	r.pending = append(r.pending, dist.IallReduce(r.ctx, r.group, bucket, dist.Sum))
	return nil
}

func (r *ranks) Sum(x []float64) error { return sum(r, x) }

func (r *ranks) Wait() (err error) {
	start := time.Now()
	for _, w := range r.pending {
		err = cmp.Or(err, w.Wait(r.ctx))
	}
	r.pending, r.waited = r.pending[:0], r.waited+time.Since(start)
	return err
}

// A verdict is what the ranks decide before they use a batch.
type verdict struct {
	skipped int  // of its samples
	due     bool // whether it is time for a checkpoint
}

// vote takes what the loader gave. Its error is ErrStopped if any rank's context has ended.
func (r *ranks) vote(ctx context.Context, b *data.Batch, err error, m *models.Model, due bool) (verdict, error) {
	if r.ballot = [3]float64{}; ctx.Err() != nil {
		r.ballot[0] = 1
	} else if err != nil {
		return verdict{}, err
	} else if err := checkLabels(b, m); err != nil {
		return verdict{}, err
	} else {
		r.ballot[1] = float64(len(b.Skipped))
	}
	if due {
		r.ballot[2] = 1
	}
	if err := r.Sum(r.ballot[:]); err != nil {
		return verdict{}, err
	}
	if r.ballot[0] > 0 {
		return verdict{}, fmt.Errorf("%w: %w", ErrStopped, cmp.Or(context.Cause(ctx), errOtherRank))
	}
	return verdict{int(r.ballot[1]), r.ballot[2] > 0}, nil
}

var errOtherRank = errors.New("another rank was told to stop")

func checkLabels(b *data.Batch, m *models.Model) error {
	for row, label := range b.Labels {
		if label < 0 || label >= m.Architecture.Classes {
			return fmt.Errorf("sample %d has label %d, and the model has %d classes", b.Samples[row], label, m.Architecture.Classes)
		}
	}
	return nil
}

// loader returns a loader of this rank's share of each batch.
func (r *ranks) loader(m *models.Model, d data.Dataset[data.Example], batchSize int) data.Loader {
	return data.Loader{Dataset: d, Preprocess: m.Preprocess, BatchSize: min(batchSize, d.Len()), Rank: r.rank, Ranks: r.size}
}

// share returns the bytes that one rank gave.
func (r *ranks) share(b []byte, root int) ([]byte, error) {
	if r.size == 1 {
		return b, nil
	}
	t, err := dist.BroadcastTensor(r.ctx, r.group, tensor.Of(b), root)
	return t.Bytes(), err
}

// firstError gives every rank the error of the lowest that has one.
func (r *ranks) firstError(own error) error {
	if r.size == 1 {
		return own
	}
	first, text := []int32{int32(r.size)}, ""
	if own != nil {
		first[0], text = int32(r.rank), own.Error()
	}
	if err := dist.AllReduce(r.ctx, r.group, first, dist.Min); err != nil || int(first[0]) == r.size {
		return cmp.Or(own, err)
	}
	shared, err := r.share([]byte(text), int(first[0]))
	if err != nil || int(first[0]) == r.rank {
		return cmp.Or(own, err)
	}
	if rest, ok := strings.CutPrefix(string(shared), ErrDiverged.Error()); ok {
		return fmt.Errorf("%w%s", ErrDiverged, rest)
	}
	return errors.New(string(shared))
}

// onLeader runs f on rank 0, while the others wait for its result.
func (r *ranks) onLeader(f func() error) error {
	if r.rank > 0 {
		return r.firstError(nil)
	}
	return r.firstError(f())
}

// shareStatistics gives every rank the running statistics of rank 0.
func (r *ranks) shareStatistics(net *nn.Net) error {
	if r.size == 1 {
		return nil
	}
	statistics, err := net.Statistics()
	if err != nil || len(statistics) == 0 {
		return err
	}
	if err := dist.Broadcast(r.ctx, r.group, statistics, 0); err != nil {
		return err
	}
	return net.SetStatistics(statistics)
}
