package tune

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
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

// A search resumes only if its header and its trials' settings come out as they were stored, so neither may change.
func TestWhatIdentifiesAStoredSearch(t *testing.T) {
	space := func(d *Draw) float64 {
		Choice(d, "choice", "a", "b", "c")
		Grid(d, "grid", 1, 2)
		d.Int("int", 1, 100)
		d.LogInt("logint", 1, 1000)
		d.LogUniform("loguniform", 1e-4, 1)
		d.QLogUniform("qloguniform", 1, 100, 0.5)
		d.QUniform("quniform", 0, 1, 0.1)
		return d.Uniform("uniform", 0, 1)
	}
	for _, c := range []struct {
		study          Study[float64]
		header, config string
	}{
		{
			Study[float64]{},
			`{"format":1,"seed":0,"minimize":false,"scheduler":"none","steps":1,"key":"","id":"ID"}`,
			`{"choice":"b","grid":1,"int":55,"logint":36,"loguniform":0.00013018991,` +
				`"qloguniform":1,"quniform":0.3,"uniform":0.9914854256726687}`,
		},
		{
			Study[float64]{Scheduler: ASHA{}, Searcher: TPE, Seed: 1},
			`{"format":1,"seed":1,"minimize":false,"scheduler":"asha(grace 1, max 100, factor 4)","steps":100,"key":"",` +
				`"searcher":"tpe","id":"ID"}`,
			`{"choice":"c","grid":1,"int":28,"logint":16,"loguniform":0.010768402,` +
				`"qloguniform":15.5,"quniform":0.9,"uniform":0.49474547052236784}`,
		},
		{
			Study[float64]{
				Scheduler: ASHA{Grace: 2, Max: 9, Factor: 1.5}, Searcher: Exhaustive, Seed: 7, Steps: 5,
				Key: "data", Metric: "loss", Minimize: true, Repeatable: true,
			},
			`{"format":1,"seed":7,"minimize":true,"scheduler":"asha(grace 2, max 9, factor 1.5)","steps":5,"key":"data",` +
				`"metric":"loss","searcher":"grid","repeatable":true,"id":"ID"}`,
			`{"choice":"a","grid":1,"int":11,"logint":31,"loguniform":0.64069166,` +
				`"qloguniform":30,"quniform":0.1,"uniform":0.21627168168426836}`,
		},
	} {
		c.study.Space, c.study.Trials, c.study.Dir = space, 1, t.TempDir()
		Must(c.study.Run(t.Context(), climb))
		journal := Must(os.ReadFile(filepath.Join(c.study.Dir, journalFile)))
		h, events, err := parseJournal(journal)
		OK(err)
		first, _, _ := strings.Cut(string(journal), "\n")
		if got := strings.Replace(first, h.ID, "ID", 1); got != c.header {
			t.Errorf("the header is %s, want %s", got, c.header)
		}
		if got := string(events[0].Config); got != c.config {
			t.Errorf("the settings are %s, want %s", got, c.config)
		}
	}
}
