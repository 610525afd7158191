package train_test

import (
	"errors"
	"runtime"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
)

// A part of the batch fits, so the plan compiles. It is the whole batch, as it is loaded, that no machine has room for.
func TestTheMemoryCheckCountsWhatComesLater(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked how much memory is left")
	}
	const rows = 1 << 27
	wide := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 784, Out: 3200}, &nn.Linear{In: 3200, Out: 10}} // 0.01 GB
	_, err := train.New(t.Context(), custom(wide, 0), Stripes(rows), train.Config{
		BatchSize: rows, Accumulate: rows / 2, Optimizer: optim.AdamW{}, Validation: Stripes(2), Dir: t.TempDir(), DataID: "stripes",
	})
	WantError(t, err, "training needs 126", "0.02 GB for a step of 2 rows", "0.01 GB for AdamW's second moments",
		"0.01 GB for accumulated gradients", "0.01 GB for validation", "0.03 GB for saving")
	if !errors.Is(err, nn.ErrTooLarge) {
		t.Errorf("%v is not ErrTooLarge", err)
	}
}
