package tune

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestTheBestFolderStaysIfABetterTrialCannotBeRecorded(t *testing.T) {
	study := Study[float64]{Space: unit, Trials: 2, Parallel: 1, Keep: 1, Dir: t.TempDir()}
	_, err := study.Run(t.Context(), func(_ context.Context, trial *Trial[float64]) error {
		trial.Report(float64(trial.Number))
		if trial.Number == 2 {
			trial.search.journal.err = errors.New("the disk is full")
		}
		return nil
	})
	WantError(t, err, "the disk is full")
	if _, err := os.Stat(filepath.Join(study.Dir, "trial-0001")); err != nil {
		t.Errorf("the best trial in the journal lost its folder: %v", err)
	}
}
