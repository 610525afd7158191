package tune

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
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

// A search that was killed may hold the empty folder of a trial that had lost, or of one that had not ended.
func TestAResumedSearchRemovesLeftOverFolders(t *testing.T) {
	kept := func(dir string) []string {
		names := Must(filepath.Glob(filepath.Join(dir, "trial-*")))
		for i, name := range names {
			names[i] = filepath.Base(name)
		}
		return names
	}
	unbroken, resumed := durable(t.TempDir()), durable(t.TempDir())
	unbroken.Trials, resumed.Trials = 8, 8
	earlier := durable(t.TempDir()) // in which six trials end
	Must(earlier.Run(t.Context(), climb))
	WriteFile(filepath.Join(resumed.Dir, journalFile), Must(os.ReadFile(filepath.Join(earlier.Dir, journalFile))))
	for n := 1; n <= 7; n++ {
		OK(os.Mkdir(filepath.Join(resumed.Dir, fmt.Sprintf("trial-%04d", n)), 0o777))
	}
	Must(unbroken.Run(t.Context(), climb))
	Must(resumed.Run(t.Context(), climb))
	if got, want := kept(resumed.Dir), kept(unbroken.Dir); !slices.Equal(got, want) || len(got) != resumed.Keep {
		t.Errorf("the folders left are %v, want %v", got, want)
	}
}
