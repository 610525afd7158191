package main

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/gaggle-ml/gaggle/tune"
)

// The functions to minimise, which peers/search_optuna.py has too. Each draws its own arguments.
var objectives = []struct {
	name  string
	least float64
	value func(*tune.Draw) float64
}{{"branin", 0.397887, branin}, {"hartmann", -3.32237, hartmann}, {"mixed", 0, mixed}}

func square(x float64) float64 { return x * x }

func branin(d *tune.Draw) float64 {
	x, y := d.Uniform("x", -5, 10), d.Uniform("y", 0, 15)
	return square(y-5.1*x*x/(4*math.Pi*math.Pi)+5*x/math.Pi-6) + 10*(1-1/(8*math.Pi))*math.Cos(x) + 10
}

func hartmann(d *tune.Draw) (value float64) {
	var point [6]float64
	for i := range point {
		point[i] = d.Uniform(fmt.Sprint("x", i), 0, 1)
	}
	for _, well := range []struct {
		depth          float64
		widths, centre [6]float64
	}{
		{1.0, [6]float64{10, 3, 17, 3.5, 1.7, 8}, [6]float64{0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886}},
		{1.2, [6]float64{0.05, 10, 17, 0.1, 8, 14}, [6]float64{0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991}},
		{3.0, [6]float64{3, 3.5, 1.7, 10, 17, 8}, [6]float64{0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650}},
		{3.2, [6]float64{17, 8, 0.05, 10, 0.1, 14}, [6]float64{0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381}},
	} {
		distance := 0.0
		for i, x := range point {
			distance += well.widths[i] * square(x-well.centre[i])
		}
		value -= well.depth * math.Exp(-distance)
	}
	return value
}

// mixed has each kind of setting, and the best rate depends on the optimizer.
func mixed(d *tune.Draw) float64 {
	optimizer := tune.Choice(d, "optimizer", 0, 1, 2)
	return []float64{0.3, 0, 0.15}[optimizer] +
		square(math.Log10(d.LogUniform("lr", 1e-5, 1))-[]float64{-1, -3, -4}[optimizer])/4 +
		tune.Choice(d, "activation", 0.2, 0.4, 0, 0.1) +
		math.Abs(float64(d.Int("layers", 1, 12)-8))/10 +
		square(math.Log2(float64(d.LogInt("width", 8, 1024)))-7)/20 +
		math.Abs(d.QUniform("dropout", 0, 0.9, 0.1)-0.2)
}

func reportParams(_ context.Context, t *tune.Trial[float64]) error {
	t.Report(t.Params)
	return nil
}

// search compares what TPE finds in 100 trials, and what a trial costs, with Optuna.
func (b *bench) search() error {
	const seeds = 30
	for _, o := range objectives {
		best := map[tune.Searcher][]float64{}
		for _, searcher := range []tune.Searcher{tune.TPE, tune.Random} {
			for seed := range uint64(seeds) {
				r, err := tune.Study[float64]{Space: o.value, Searcher: searcher, Trials: 100, Parallel: 1, Minimize: true, Seed: seed}.Run(b.ctx, reportParams)
				if err != nil {
					return err
				}
				best[searcher] = append(best[searcher], r.Score)
			}
		}
		peer, err := b.peer("torch", "search_optuna.py", "quality", o.name, fmt.Sprint(seeds))
		if err != nil {
			return err
		}
		ours := median(best[tune.TPE])
		nearer := func(what string, theirs, target float64) { // to the least value
			b.speedUp(what, fmt.Sprintf("%.4f", ours), fmt.Sprintf("%.4f", theirs), (theirs-o.least)/(ours-o.least), target)
		}
		nearer(fmt.Sprintf("TPE on %s, median best, and how much nearer to %.4g (Optuna)", o.name, o.least), peer.result("value"), 1)
		nearer("  the same (random search)", median(best[tune.Random]), 2)
	}
	return b.trialCost()
}

func (b *bench) trialCost() error {
	const trials, some = 10_000, 1000
	times := []time.Time{time.Now()} // and when each trial ended
	_, err := tune.Study[float64]{
		Space:  func(d *tune.Draw) float64 { return d.Uniform("x", 0, 1) },
		Trials: trials, Parallel: 1, Keep: 3, Dir: filepath.Join(b.dir, "search"),
		Observe: func(s tune.Status) {
			if s.State != tune.Running {
				times = append(times, time.Now())
			}
		},
	}.Run(b.ctx, reportParams)
	if err != nil {
		return err
	}
	x := time.Since(times[0]).Seconds()
	peer, err := b.peer("torch", "search_optuna.py", "journal", filepath.Join(b.dir, "optuna.log"), fmt.Sprint(trials))
	if err != nil {
		return err
	}
	y := peer.result("value")
	b.speedUp("10,000 trivial trials with a journal, seconds (Optuna)", fmt.Sprintf("%.2f", x), fmt.Sprintf("%.1f", y), y/x, 10)
	b.below("  the last thousand's time over the first's", times[trials].Sub(times[trials-some]).Seconds()/times[some].Sub(times[0]).Seconds(), 2)
	return nil
}
