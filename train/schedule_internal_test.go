package train

import (
	"testing"

	"github.com/gaggle-ml/gaggle/optim"
)

type constantSchedule struct{}

func (constantSchedule) Factor(int) float64 { return 1 }

func TestStoredSchedules(t *testing.T) {
	for _, c := range []struct {
		stored, warmUp string
		current        optim.Schedule
		resumes        bool
	}{
		{"step every 2 by 0.1", "3", &optim.Step{Every: 2, WarmUp: 3}, true},
		{"step every 2 by 0.1", "3", &optim.Step{Every: 5, WarmUp: 3}, false},
		{"cosine down to 0.5", "0", &optim.Cosine{Floor: 0.5}, true},
		{"train.constantSchedule", "", &constantSchedule{}, true},

		// These hold only a pointer's type.
		{"*optim.Step", "", &optim.Step{Every: 2}, true},
		{"*optim.Cosine", "", &optim.Cosine{Steps: 9, WarmUp: 1}, true},
		{"*train.constantSchedule", "", &constantSchedule{}, true},
		{"*optim.Step", "", &optim.Cosine{}, false},
		{"*optim.Cosine", "", nil, false},
	} {
		stored, current := settings{}, settings{}
		if err := stored.setOptimizer(optim.SGD{}); err != nil {
			t.Fatal(err)
		}
		stored["schedule"], stored["warmup-steps"] = c.stored, c.warmUp
		if err := current.setOptimizer(optim.SGD{Schedule: c.current}); err != nil {
			t.Fatal(err)
		}
		f := runFolder{settings: current}
		if changes := f.changes(stored); (changes == "") != c.resumes {
			t.Errorf("from %q to %#v: the changes are %q, want to resume: %v", c.stored, c.current, changes, c.resumes)
		}
	}
}
