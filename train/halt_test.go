package train_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/train"
)

var errGone = errors.New("the server has gone")

// failing is a dataset that gives an error once it has been read so often. One goroutine reads it.
type failing struct {
	Stripes
	reads int
	fail  func() error
}

func (f *failing) Read(ctx context.Context, i int, dst *data.Example) error {
	if f.reads--; f.reads < 0 {
		return f.fail()
	}
	return f.Stripes.Read(ctx, i, dst)
}

func TestGivingUpOnTheDataSavesTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		ranks, failing, step int
		inValidation, leaves bool
	}{
		"alone":               {ranks: 1, step: 2},
		"on rank 0":           {ranks: 2, step: 2},
		"on the last rank":    {ranks: 3, failing: 2, step: 2},
		"in validation":       {ranks: 2, failing: 1, step: 4, inValidation: true},
		"a rank that is lost": {ranks: 2, failing: 1, step: 2, leaves: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			whole, broken := t.TempDir(), t.TempDir()
			j := job{model: tinyResNet, data: Stripes(48), ranks: c.ranks, Config: train.Config{
				BatchSize: 12, Epochs: 2, LogEvery: 3, Validation: Stripes(9), DataID: "stripes", Dir: whole,
			}}
			j.run(t)

			j.Dir = broken
			OK(dist.Local(t.Context(), c.ranks, func(ctx context.Context, g *dist.Group) error {
				own := j
				own.Group, own.Threads = g, 1
				fail := func() error {
					if c.leaves {
						g.Close()
					}
					return errGone
				}
				if g.Rank() == c.failing && c.inValidation {
					own.Validation = &failing{9, 1, fail}
				} else if g.Rank() == c.failing {
					own.data = &failing{48, 2*12/c.ranks + 1, fail}
				}
				s, err := train.Run(ctx, own.model(0), own.data, own.Config)
				if s.Steps != c.step || errors.Is(err, errGone) != (g.Rank() == c.failing) {
					t.Errorf("rank %d ended after step %d with %v", g.Rank(), s.Steps, err)
				}
				if !c.leaves {
					WantError(t, err, errGone.Error(), "is saved")
				}
				return nil
			}))

			resumed := false
			j.Notice = func(text string) { resumed = strings.Contains(text, "Resuming") }
			j.run(t)
			if !resumed || !bytes.Equal(read(broken, "model.safetensors"), read(whole, "model.safetensors")) {
				t.Errorf("it resumed: %v; want that, and the unbroken run's weights", resumed)
			}
			if got, want := metrics(broken), metrics(whole); !reflect.DeepEqual(got, want) {
				t.Errorf("the metrics are %v, want %v", got, want)
			}
		})
	}
}

func TestRemovingADamagedSample(t *testing.T) {
	for _, c := range []struct {
		cause           error
		every, samples  int
		notice, refusal string
	}{
		{cause: data.Damaged(errGone), samples: 48, notice: "after step 2"},
		{cause: data.Damaged(errGone), samples: 47, notice: "Starting afresh"},
		{cause: data.Damaged(errGone), samples: 47, every: 1, refusal: "holds another run"},
		{cause: errGone, samples: 47, refusal: "holds another run"},
	} {
		config := train.Config{BatchSize: 12, Epochs: 1, DataID: "stripes", Dir: t.TempDir(), CheckpointEvery: c.every}
		d := &failing{48, 25, func() error { return c.cause }}
		WantError(t, Err(train.Run(t.Context(), tinyConvNet(0), d, config)), "step 2 is saved")

		said := ""
		config.Notice = func(text string) { said += text }
		_, err := train.Run(t.Context(), tinyConvNet(0), Stripes(c.samples), config)
		if c.refusal != "" {
			WantError(t, err, c.refusal)
		} else if err != nil || !strings.Contains(said, c.notice) {
			t.Errorf("%+v gave %v, and said %q", c, err, said)
		}
	}
}
