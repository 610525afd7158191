package tune

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// noisy takes a random time over each step, and its scores depend only on the trial.
func noisy(_ context.Context, t *Trial[float64]) error {
	r := rand.New(rand.NewPCG(t.Seed, 0))
	for range t.Steps() {
		time.Sleep(rand.N(time.Second))
		t.Report(t.Params + r.Float64())
	}
	return nil
}

func TestRepeatable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		study := Study[float64]{Space: unit, Scheduler: ASHA{Max: 8, Factor: 2}, Trials: 40, Parallel: 1}
		want := Must(study.Run(t.Context(), noisy)).Trials
		study.Repeatable, study.Timeout = true, 9*time.Second // which only waiting could use up
		for _, study.Parallel = range []int{1, 2, 7, 40} {
			if got := Must(study.Run(t.Context(), noisy)).Trials; !reflect.DeepEqual(got, want) {
				t.Errorf("%d at once: got %+v, want %+v", study.Parallel, got, want)
			}
		}
		study.Dir, study.Parallel = t.TempDir(), 5
		for limit := time.Second; ; limit += time.Second {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			got, err := study.Run(ctx, noisy)
			if cancel(); errors.Is(err, context.DeadlineExceeded) {
				continue
			} else if !reflect.DeepEqual(got.Trials, want) {
				t.Errorf("after interruptions: got %+v and %v, want %+v", got.Trials, err, want)
			}
			break
		}
	})
}

func TestRetries(t *testing.T) {
	attempts := map[int]int{}
	study := Study[float64]{Space: unit, Scheduler: ASHA{Max: 2}, Trials: 2, Parallel: 1, Retries: 2, Dir: t.TempDir()}
	for range 2 { // the second only reads the journal
		r := Must(study.Run(t.Context(), func(ctx context.Context, t *Trial[float64]) error {
			if attempts[t.Number]++; t.Number == 1 && attempts[1] == 2 {
				return climb(ctx, t)
			}
			t.Report(100)
			return errors.New("crashed")
		}))
		if r.Trial != 1 || r.Score > 2 || r.Steps != 2 || r.Trials[1].Reason != "crashed" || attempts[1] != 2 || attempts[2] != 3 {
			t.Errorf("after %v attempts, the result is %+v", attempts, r)
		}
	}
}

func TestTimeoutAndBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		study := Study[float64]{Space: unit, Trials: 9, Steps: 2, Parallel: 1, Retries: 1, Timeout: time.Minute, Budget: 150 * time.Second}
		hang := func(ctx context.Context, t *Trial[float64]) error {
			if t.Number > 1 {
				t.Report(float64(t.Number))
			}
			<-ctx.Done()
			return ctx.Err()
		}
		var got []string
		for _, s := range Must(study.Run(t.Context(), hang)).Trials {
			got = append(got, string(s.State)+": "+s.Reason)
		}
		want := []string{"failed: it timed out after 1m0s", "stopped: it timed out after 1m0s", "stopped: the search's time ran out"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		study.Budget = time.Second
		WantError(t, Err(study.Run(t.Context(), hang)), "before any trial had a score")
	})
}

func TestTheFirstFiveFailAndAreTriedAgain(t *testing.T) {
	study, calls := Study[float64]{Space: unit, Trials: 20, Parallel: 1, Dir: t.TempDir()}, 0
	err := Err(study.Run(t.Context(), func(context.Context, *Trial[float64]) error { calls++; return errors.New("a typo") }))
	if WantError(t, err, "the first 5 trials all failed", "a typo"); calls != 5 {
		t.Errorf("%d trials ran", calls)
	}
	study.Trials, study.Key = 1, "a mended command"
	Must(study.Run(t.Context(), climb))
	study.Trials = 6
	if r := Must(study.Run(t.Context(), climb)); slices.ContainsFunc(r.Trials, func(s Status) bool { return s.State != Finished }) {
		t.Errorf("once the cause was mended: %+v", r.Trials)
	}
}

func TestCSV(t *testing.T) {
	var got strings.Builder
	OK(Result[int]{Trials: []Status{
		{Trial: 1, State: Finished, Score: -0.5, BestStep: 2, Steps: 3, Config: map[string]any{"a": "=1+1", "b": []int{1, 2}}},
		{Trial: 2, State: Failed, Reason: `no "b"`, Config: map[string]any{"a": -1}},
	}}.WriteCSV(&got))
	want := "trial,state,score,step,steps,a,b,reason\n1,finished,-0.5,2,3,'=1+1,\"[1,2]\",\n2,failed,,,0,-1,,\"no \"\"b\"\"\"\n"
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

// bowl is least, at 0, inside the range of each kind of setting.
func bowl(d *Draw) float64 {
	return math.Abs(d.Uniform("x", -1, 1)-0.3) + math.Abs(math.Log10(d.LogUniform("lr", 1e-4, 1))+3)/2 +
		math.Abs(float64(d.Int("n", 1, 9)-6))/4 + Choice(d, "c", 0.5, 0, 0.5) + d.Uniform("fixed", 0, 0)
}

func TestTPEBeatsRandom(t *testing.T) {
	total := map[Searcher]float64{}
	for _, searcher := range []Searcher{TPE, Random} {
		for seed := range uint64(10) {
			study := Study[float64]{Space: bowl, Searcher: searcher, Trials: 60, Parallel: 1, Minimize: true, Seed: seed}
			total[searcher] += Must(study.Run(t.Context(), climb)).Score
		}
	}
	if total[TPE] > total[Random]/2 {
		t.Errorf("the best scores add up to %v under TPE, and %v at random", total[TPE], total[Random])
	}
}

func TestTPEResumes(t *testing.T) {
	study := Study[float64]{Space: bowl, Searcher: TPE, Trials: 30, Parallel: 1, Minimize: true}
	want := Must(study.Run(t.Context(), climb))
	study.Dir, study.Trials = t.TempDir(), 20
	Must(study.Run(t.Context(), climb))
	study.Trials = 30
	if got := Must(study.Run(t.Context(), climb)); !reflect.DeepEqual(got.Trials, want.Trials) || got.Params != want.Score {
		t.Errorf("got %+v, want %+v", got, want)
	}
	study.Repeatable = true
	WantError(t, Err(study.Run(t.Context(), climb)), "cannot be repeatable")
}
