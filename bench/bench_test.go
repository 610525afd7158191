package main

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func printed(text string) result {
	return result{source: "peer.py", records: parseRecords([]byte(text))}
}

func TestMissingKeyIsAnError(t *testing.T) {
	r := printed("starting\n{\"early\": 1}\n{\"zero\": 0, \"text\": \"7\", \"none\": null}\nnull\ndone\n")
	if x, err := r.number("zero"); x != 0 || err != nil {
		t.Errorf("got %v and %v for a number that is 0", x, err)
	}
	for _, key := range []string{"absent", "early", "text", "none"} {
		WantError(t, Err(r.number(key)), `peer.py: expected a number for "`+key+`"`)
	}
	WantError(t, Err(printed("no JSON\n").number("rate")), `"rate", found none`)

	WantError(t, Err(microsecondsBySize(printed(`{"bytes": 4, "us": 1}`))), `"bytes" is 4096`)
	WantError(t, Err(microsecondsBySize(printed(`{"bytes": 4, "ms": 1}`))), `a number for "us"`)
	WantError(t, Err(parseLoad(printed(`{"requests": 9, "per_s": 3, "median_us": 5, "p99_us": 9}`))), `a number for "failed"`)

	metrics := filepath.Join(t.TempDir(), "metrics.jsonl")
	WriteFile(metrics, []byte(`{"loss": 1}`))
	WantError(t, Err(medianLoggedRate(metrics)), `"images_per_s", found none`)
}

func TestRayCountsAtItsBest(t *testing.T) {
	r := printed(`{"label": "unbatched/32", "requests": 9, "per_s": 200, "median_us": 1, "p99_us": 9, "failed": 0}
		{"label": "unbatched/1", "requests": 9, "per_s": 999, "median_us": 5000, "p99_us": 9, "failed": 0}
		{"label": "batched/32", "requests": 9, "per_s": 400, "median_us": 1, "p99_us": 9, "failed": 0}
		{"label": "batched/1", "requests": 9, "per_s": 999, "median_us": 15000, "p99_us": 9, "failed": 0}
		{"label": "broken/32", "requests": 9, "per_s": 9000, "median_us": 1, "p99_us": 9, "failed": 9}`)
	WantError(t, Err(rayReading(r, "broken")), "9 failed")

	var out strings.Builder
	s := serveBench{
		bench:        &bench{report: newReport(&out)},
		ours:         []jsonReading{{perSecond: 20000, medianMicros: 100}},
		rayBatched:   []jsonReading{Must(rayReading(r, "batched"))},
		rayUnbatched: []jsonReading{Must(rayReading(r, "unbatched"))},
		binaryRates:  []float64{1},
		bareRates:    []float64{1},
		peakMBs:      []float64{1},
	}
	s.reportComparisons()
	wantWords(t, out.String(), "20000 400 50×", "100 5000 50×")
}

func TestAZooModelPassesByItsRatioOrByItsShare(t *testing.T) {
	for _, c := range []struct {
		ours, peer   float64
		speed, share verdict
	}{
		{ours: 5, peer: 5.2, speed: met, share: noTarget},
		{ours: 8, peer: 9, speed: missed, share: noTarget},
		{ours: 9, peer: 10, speed: noTarget, share: met},
	} {
		speed, share := judgeZooRates(rateRow("", c.ours, c.peer), 10, 100)
		if speed.verdict != c.speed || share.verdict != c.share || share.ours != 10*c.ours {
			t.Errorf("%v against %v gives %+v and %+v", c.ours, c.peer, speed, share)
		}
	}
	if mean := geometricMean([]float64{0.5, 8}); math.Abs(mean-2) > 1e-9 {
		t.Errorf("the geometric mean is %v", mean)
	}
}

func TestRowWithoutTargetIsNotMet(t *testing.T) {
	var out strings.Builder
	r := newReport(&out)
	r.add(timeRow("seconds", 2, 8))
	r.add(rateRow("rate", 6, 2).ratioAtLeast(3))
	OK(r.summarize())
	wantWords(t, out.String(), "seconds 2 8 4× no target", "rate 6 2 3× ≥ 3× met", "1 met, 0 missed, 1 without a target")

	r.add(costRow("memory", 3, 2).ratioAtMost(1))
	r.add(soloRow("unmeasured", math.NaN()).below(200))
	WantError(t, r.summarize(), "a target was missed")
	wantWords(t, out.String(), "memory 3 2 1.5× ≤ 1× MISSED", "1 met, 2 missed, 1 without a target")
}

func TestFailedSuiteLosesNoRows(t *testing.T) {
	var out strings.Builder
	b := &bench{ctx: t.Context(), report: newReport(&out)}
	err := b.runSuites([]suite{
		{"first", func(b *bench) error {
			b.report.add(soloRow("before", 1).below(2))
			wantWords(t, out.String(), "before 1 < 2 met") // at once
			return errors.New("no peer")
		}},
		{"second", func(b *bench) error {
			b.report.add(soloRow("after", 3).atLeast(2))
			return nil
		}},
	})
	WantError(t, err, "these suites failed: first")
	wantWords(t, out.String(), "first FAILED: no peer", "after 3 ≥ 2 met", "2 met, 0 missed")
}

// wantWords checks that a text holds each phrase, however its words are spaced.
func wantWords(t *testing.T, text string, phrases ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(text), " ")
	for _, phrase := range phrases {
		if !strings.Contains(words, phrase) {
			t.Errorf("expected %q in:\n%s", phrase, text)
		}
	}
}
