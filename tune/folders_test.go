package tune

import (
	"context"
	"os"
	"path/filepath"
	"testing"
)

func TestEachTrialStartsInAnEmptyFolderAndOnlyTheBestKeepOne(t *testing.T) {
	for _, parallel := range []int{1, 4} {
		study := Study[float64]{Space: unit, Trials: 200, Parallel: parallel, Keep: 3, Dir: t.TempDir()}
		elsewhere := t.TempDir()
		result, err := study.Run(t.Context(), func(_ context.Context, trial *Trial[float64]) error {
			entries, err := os.ReadDir(trial.Dir)
			if info, _ := os.Lstat(trial.Dir); err != nil || len(entries) > 0 || !info.IsDir() {
				t.Errorf("trial %d has no empty folder: %v, %v", trial.Number, entries, err)
			}
			trial.Report(trial.Params)
			switch trial.Number % 5 {
			case 0:
				return os.WriteFile(filepath.Join(trial.Dir, "checkpoint"), nil, 0o666)
			case 1:
				_ = os.Remove(trial.Dir)
				return os.Symlink(elsewhere, trial.Dir)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		left, _ := filepath.Glob(filepath.Join(study.Dir, "trial-*"))
		if _, err := os.Stat(result.Dir); err != nil || len(left) != study.Keep {
			t.Errorf("%d at a time left %v, and the winner's folder: %v", parallel, left, err)
		}
	}
}
