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
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// ranks connects a plan to a group. Each rank's gradients are already divided by the rows of the whole batch,
// so their plain sum is right however unevenly the batch splits.
type ranks struct {
	ctx        context.Context // it never ends, since that would break the group: the ranks vote to stop instead
	group      *dist.Group
	rank, size int

	pending []*dist.Work        // sums of gradients that are running in the background
	ballot  [ballotSize]float64 // a field, so that vote does not allocate
	waited  time.Duration       // in collectives, since the trainer last took it
}

func newRanks(ctx context.Context, g *dist.Group) *ranks {
	if g == nil {
		return &ranks{size: 1}
	}
	return &ranks{ctx: context.WithoutCancel(ctx), group: g, rank: g.Rank(), size: g.Size()}
}

// sum replaces x with its sum over the ranks.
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

// Sum sums statistics of a batch over the ranks.
func (r *ranks) Sum(x []float64) error { return sum(r, x) }

// Wait waits for every bucket, even after one has failed, and returns the first error.
func (r *ranks) Wait() error {
	start := time.Now()
	var first error
	for _, w := range r.pending {
		if err := w.Wait(r.ctx); err != nil && first == nil {
			first = err
		}
	}
	r.pending = r.pending[:0]
	r.waited += time.Since(start)
	return first
}

// The elements of a ballot, each of which is summed over the ranks.
const (
	ballotStop    = iota // 1 if this rank's context has ended
	ballotFailed         // 1 if it could not load its share of the batch
	ballotDamaged        // 1 if a damaged sample was the cause
	ballotSkipped        // the samples that it left out of the batch
	ballotDue            // 1 if it wants a checkpoint
	ballotSize
)

// A verdict is what the ranks decide before they use a batch.
type verdict struct {
	skipped int  // of its samples, on all ranks
	due     bool // whether it is time for a checkpoint
}

// vote takes a batch and an error as the loader gave them, and has the ranks agree on what to do next.
// Its error is ErrStopped if any rank's context has ended, and a haltError if any has no batch, so that all stop at
// the same step.
func (r *ranks) vote(ctx context.Context, b *data.Batch, loadErr error, classes int, due bool) (verdict, error) {
	clear(r.ballot[:])
	switch {
	case ctx.Err() != nil:
		r.ballot[ballotStop] = 1
	case loadErr != nil:
		r.ballot[ballotFailed] = 1
		if errors.Is(loadErr, data.ErrDamaged) {
			r.ballot[ballotDamaged] = 1
		}
	default:
		if err := checkLabels(b, classes); err != nil {
			return verdict{}, err
		}
		r.ballot[ballotSkipped] = float64(len(b.Skipped))
	}
	if due {
		r.ballot[ballotDue] = 1
	}
	if err := r.Sum(r.ballot[:]); err != nil { // as when a rank waits for its data for longer than the others do for it
		return verdict{}, haltError{error: cmp.Or(loadErr, err)}
	}
	if r.ballot[ballotStop] > 0 {
		return verdict{}, fmt.Errorf("%w: %w", ErrStopped, stopCause(ctx))
	}
	if r.ballot[ballotFailed] > 0 {
		return verdict{}, haltError{error: r.loadFailure(loadErr), damaged: r.ballot[ballotDamaged] > 0}
	}
	return verdict{skipped: int(r.ballot[ballotSkipped]), due: r.ballot[ballotDue] > 0}, nil
}

// loadFailure returns why this rank has no batch, or else why the lowest such rank has none. Every rank calls it.
func (r *ranks) loadFailure(own error) error {
	if own == nil {
		return r.firstError(nil)
	}
	_ = r.firstError(fmt.Errorf("rank %d: %w", r.rank, own)) // which only tells the others
	return own
}

// stopCause says why the ranks voted to stop.
func stopCause(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New("another rank was told to stop")
}

func checkLabels(b *data.Batch, classes int) error {
	for row, label := range b.Labels {
		if label < 0 || label >= classes {
			return fmt.Errorf("sample %d has label %d, and the model has %d classes", b.Samples[row], label, classes)
		}
	}
	return nil
}

// loader returns a loader of this rank's share of each batch, to which the source has yet to be attached.
func (r *ranks) loader(samples, batchSize int) data.Loader {
	return data.Loader{BatchSize: min(batchSize, samples), Rank: r.rank, Ranks: r.size}
}

// loaderOnce is like loader, for one pass in any order, with so many rows on each rank.
func (r *ranks) loaderOnce(samples, rows, workers, maxSkips int) data.Loader {
	l := r.loader(samples, rows*r.size)
	l.Workers = workers
	l.MaxSkips = maxSkips
	// With a shuffled lane for each rank, a rank fetches only its own shards.
	l.Lanes = r.size
	l.NoShuffle = r.size == 1
	return l
}

// broadcast returns the bytes that the rank root gave.
func (r *ranks) broadcast(b []byte, root int) ([]byte, error) {
	if r.size == 1 {
		return b, nil
	}
	t, err := dist.BroadcastTensor(r.ctx, r.group, tensor.Of(b), root)
	return t.Bytes(), err
}

// firstError gives every rank the error of the lowest that has one. If the ranks cannot be reached, it returns this
// rank's own error, or else the group's.
func (r *ranks) firstError(own error) error {
	if r.size == 1 {
		return own
	}
	lowest := []int32{int32(r.size)} // which means none
	text := ""
	if own != nil {
		lowest[0] = int32(r.rank)
		text = own.Error()
	}
	if err := dist.AllReduce(r.ctx, r.group, lowest, dist.Min); err != nil {
		return cmp.Or(own, err)
	}
	failed := int(lowest[0])
	if failed == r.size {
		return nil
	}
	received, err := r.broadcast([]byte(text), failed)
	if err != nil || failed == r.rank {
		return cmp.Or(own, err)
	}
	// Only text crosses, so the one error that callers test for is put together again.
	if rest, ok := strings.CutPrefix(string(received), ErrDiverged.Error()); ok {
		return fmt.Errorf("%w%s", ErrDiverged, rest)
	}
	return errors.New(string(received))
}

// onLeader runs f on rank 0, while the others wait for its result.
func (r *ranks) onLeader(f func() error) error {
	if r.rank > 0 {
		return r.firstError(nil)
	}
	return r.firstError(f())
}

// broadcastStatistics gives every rank the running statistics of rank 0's batch norms.
func (r *ranks) broadcastStatistics(net *nn.Net) error {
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
