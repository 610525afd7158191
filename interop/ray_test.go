package interop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tune"
)

func TestASHAStopsTheTrialsThatRayDoes(t *testing.T) {
	type search struct {
		tune.ASHA
		Minimize bool
		Scores   [][]string // as text, since some are NaN
	}
	r := rand.New(rand.NewPCG(3, 4))
	searches := []search{{ASHA: tune.ASHA{Grace: 1, Max: 10, Factor: 2}}}
	for range 60 {
		grace := 1 + r.IntN(3)
		searches = append(searches, search{ASHA: tune.ASHA{Grace: grace, Max: grace + r.IntN(30), Factor: float64(4+r.IntN(5)) / 2}, Minimize: r.IntN(2) == 0})
	}
	for i := range searches {
		for range 25 {
			scores := make([]string, searches[i].Max)
			for step := range scores {
				if scores[step] = fmt.Sprint(float64(r.IntN(16)) / 8); r.IntN(15) == 0 { // few values, so there are ties
					scores[step] = "NaN"
				}
			}
			searches[i].Scores = append(searches[i].Scores, scores)
		}
	}
	var want [][]int
	python(t, "ray", "asha.py", searches, &want)

	for i, s := range searches {
		study := tune.Study[int]{Space: func(*tune.Draw) int { return 0 }, Scheduler: s.ASHA, Trials: len(s.Scores), Parallel: 1, Minimize: s.Minimize}
		var got []int
		for _, trial := range Must(study.Run(t.Context(), func(_ context.Context, t *tune.Trial[int]) error {
			for step := range t.Steps() {
				t.Report(Must(strconv.ParseFloat(s.Scores[t.Number-1][step-1], 64)))
			}
			return nil
		})).Trials {
			got = append(got, trial.Steps)
		}
		if !slices.Equal(got, want[i]) {
			t.Errorf("%+v, minimize %v: the trials took %v steps, and under Ray %v", s.ASHA, s.Minimize, got, want[i])
		}
	}
}
