package data_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// unreachable stands for rows of which each read waits out an outage.
type unreachable struct{ reads atomic.Int32 }

func (*unreachable) Len() int     { return 64 }
func (*unreachable) RowSize() int { return 8 << 10 }

func (u *unreachable) ReadRow(context.Context, int, []float32) (int, error) {
	u.reads.Add(1)
	return 0, errors.New("no server")
}

func TestABatchWaitsOutOnlyOneOutage(t *testing.T) {
	for _, workers := range []int{0, 1, 3} {
		rows := new(unreachable)
		loader := data.Loader{Rows: rows, BatchSize: 64, Workers: workers, NoShuffle: true}
		for _, err := range loader.Epoch(t.Context(), 0) {
			WantError(t, err, "sample 0: no server")
		}
		if reads := int(rows.reads.Load()); reads < 1 || reads > max(workers, 1) {
			t.Errorf("%d workers tried %d rows", workers, reads)
		}
	}
}
