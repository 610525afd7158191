package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gaggle-ml/gaggle/tune"
)

// searchSeeds is how many searches each figure of quality is the median of.
const searchSeeds = 30

// search compares what TPE finds in 100 trials, and what a trial costs, with Optuna.
func (b *bench) search() error {
	for _, o := range objectives {
		if err := b.searchQuality(o); err != nil {
			return err
		}
	}
	if err := b.spaces(); err != nil {
		return err
	}
	return b.trialCost()
}

// searchQuality compares Gaggle's TPE with the better of Optuna's two, and with random search.
// The ratio is how many times nearer to the minimum it comes.
func (b *bench) searchQuality(o objective) error {
	const (
		optunaTarget = 1
		randomTarget = 2
	)
	ours, err := b.medianBest(o, tune.TPE)
	if err != nil {
		return err
	}
	random, err := b.medianBest(o, tune.Random)
	if err != nil {
		return err
	}
	optuna, err := b.optunaBest(o)
	if err != nil {
		return err
	}

	nearer := func(what string, peer float64) row {
		return row{what: what, ours: ours, peer: peer, ratio: (peer - o.minimum) / (ours - o.minimum)}
	}
	what := fmt.Sprintf("TPE on %s, median best, and how much nearer to %.4g (Optuna)", o.name, o.minimum)
	b.report.add(nearer(what, optuna).ratioAtLeast(optunaTarget))
	b.report.add(nearer("  the same (random search)", random).ratioAtLeast(randomTarget))
	return nil
}

// medianBest returns the median, over seeds, of the least value that a searcher finds.
func (b *bench) medianBest(o objective, searcher tune.Searcher) (float64, error) {
	var best []float64
	for seed := range uint64(searchSeeds) {
		study := tune.Study[float64]{
			Space:    o.value,
			Searcher: searcher,
			Trials:   100,
			Parallel: 1,
			Minimize: true,
			Seed:     seed,
		}
		winner, err := study.Run(b.ctx, reportParams)
		if err != nil {
			return 0, err
		}
		best = append(best, winner.Score)
	}
	return median(best), nil
}

// optunaBest is medianBest for Optuna's default TPE or its multivariate one, whichever does better.
func (b *bench) optunaBest(o objective) (float64, error) {
	r, err := b.run(b.peer("torch", "search_optuna.py", "quality", o.name, fmt.Sprint(searchSeeds)))
	if err != nil {
		return 0, err
	}
	independent, err := r.number("independent")
	if err != nil {
		return 0, err
	}
	multivariate, err := r.number("multivariate")
	if err != nil {
		return 0, err
	}
	progress("Optuna on %s: independent TPE %.4f; multivariate TPE %.4f", o.name, independent, multivariate)
	return min(independent, multivariate), nil
}

// reportParams is a trial that does no work: its score is the number that the space computed.
func reportParams(_ context.Context, t *tune.Trial[float64]) error {
	t.Report(t.Params)
	return nil
}

// trialCost times trials that do nothing, with a journal, and checks that they do not slow down as it grows.
func (b *bench) trialCost() error {
	const (
		trials         = 10_000
		window         = 1000
		speedTarget    = 10
		slowdownTarget = 2
	)
	start := time.Now()
	times := []time.Time{start} // times[n] is when n trials had ended
	study := tune.Study[float64]{
		Space:    func(d *tune.Draw) float64 { return d.Uniform("x", 0, 1) },
		Trials:   trials,
		Parallel: 1,
		Keep:     3,
		Dir:      filepath.Join(b.dir, "search"),
		Observe: func(s tune.Status) {
			if s.State != tune.Running {
				times = append(times, time.Now())
			}
		},
	}
	if _, err := study.Run(b.ctx, reportParams); err != nil {
		return err
	}
	ourSeconds := time.Since(start).Seconds()
	if len(times) != trials+1 {
		return fmt.Errorf("expected %d trials to end, found %d", trials, len(times)-1)
	}

	journal := filepath.Join(b.dir, "optuna.log")
	peer, err := b.run(b.peer("torch", "search_optuna.py", "journal", journal, fmt.Sprint(trials)))
	if err != nil {
		return err
	}
	peerSeconds, err := peer.number("seconds")
	if err != nil {
		return err
	}

	speed := timeRow("10,000 trivial trials with a journal, seconds (Optuna)", ourSeconds, peerSeconds)
	b.report.add(speed.ratioAtLeast(speedTarget))

	first := times[window].Sub(start).Seconds()
	last := times[trials].Sub(times[trials-window]).Seconds()
	b.report.add(soloRow("  the last thousand's time over the first's", last/first).below(slowdownTarget))
	return nil
}
