package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tune"
)

// spaces compares TPE with Optuna's on a conditional space and on two metrics, and checks the settings' importance.
// Nothing in package tune may be tuned on these functions. peers/spaces_optuna.py has the same ones.
func (b *bench) spaces() error {
	ours, err := b.medianBest(objective{value: pipeline}, tune.TPE)
	if err != nil {
		return err
	}
	optuna, err := b.optunaSpace("pipeline")
	if err != nil {
		return err
	}
	b.report.add(timeRow("TPE on a conditional space, median best (Optuna)", ours, slices.Min(optuna)).ratioAtLeast(1))

	for _, p := range tradeOffs {
		ours, err := b.medianHypervolume(p)
		if err != nil {
			return err
		}
		optuna, err := b.optunaSpace(p.name)
		if err != nil {
			return err
		}
		what := fmt.Sprintf("TPE on %s, median hypervolume (Optuna)", p.name)
		b.report.add(rateRow(what, ours, slices.Max(optuna)).ratioAtLeast(1))
	}

	for name, searcher := range map[string]tune.Searcher{"random search": tune.Random, "TPE": tune.TPE} {
		found, err := b.importanceFound(searcher)
		if err != nil {
			return err
		}
		what := fmt.Sprintf("Seeds of %d on which the two settings that matter rank first, under %s", searchSeeds, name)
		b.report.add(soloRow(what, float64(found)).atLeast(searchSeeds/2 + 1))
	}
	return nil
}

// optunaSpace returns the median results of two of Optuna's TPE samplers.
func (b *bench) optunaSpace(name string) ([]float64, error) {
	r, err := b.run(b.peer("torch", "spaces_optuna.py", name, fmt.Sprint(searchSeeds)))
	if err != nil {
		return nil, err
	}
	plain, err := r.number("plain")
	if err != nil {
		return nil, err
	}
	joint, err := r.number("joint")
	return []float64{plain, joint}, err
}

// pipeline imitates the choice of a model, whose kinds each have settings of their own. Its least value is 0.
func pipeline(d *tune.Draw) float64 {
	model := tune.Choice(d, "model", "linear", "forest", "network")
	loss := square(d.Uniform("features", 0, 1) - 0.65)
	switch model {
	case "linear":
		return loss + 0.3 + square(math.Log10(d.LogUniform("penalty", 1e-4, 100))+1)/20
	case "forest":
		loss += 0.15 + math.Abs(float64(d.Int("depth", 1, 20)-13))/30
		return loss + square(math.Log2(float64(d.LogInt("trees", 4, 1024)))-8)/60
	}
	logRate := math.Log10(d.LogUniform("lr", 1e-5, 1))
	loss += square(d.Uniform("dropout", 0, 0.8) - 0.25)
	if tune.Choice(d, "optimizer", "adam", "sgd") == "adam" {
		return loss + 0.05 + square(logRate+3)/15
	}
	return loss + square(logRate+1.5)/15 + square(d.Uniform("momentum", 0, 1)-0.85)/2
}

// A tradeOff is a pair of functions to minimise on the unit cube of six dimensions.
type tradeOff struct {
	name   string
	corner [2]float64 // bounds the hypervolume
	values func(first float64, rest []float64) (float64, float64)
}

var tradeOffs = []tradeOff{
	{"zdt1", [2]float64{1.1, 5}, func(first float64, rest []float64) (float64, float64) {
		g := 1.0
		for _, x := range rest {
			g += 9 * x / float64(len(rest))
		}
		return first, g * (1 - math.Sqrt(first/g))
	}},
	{"dtlz2", [2]float64{1.5, 1.5}, func(first float64, rest []float64) (float64, float64) {
		radius := 1.0
		for _, x := range rest {
			radius += square(x - 0.5)
		}
		return radius * math.Cos(first*math.Pi/2), radius * math.Sin(first*math.Pi/2)
	}},
}

// unitCube returns a space of so many numbers from 0 to 1, named x0, x1 and so on.
func unitCube(dimensions int) func(*tune.Draw) []float64 {
	return func(d *tune.Draw) []float64 {
		point := make([]float64, dimensions)
		for i := range point {
			point[i] = d.Uniform(fmt.Sprint("x", i), 0, 1)
		}
		return point
	}
}

// medianHypervolume returns the median, over seeds, of the area between TPE's front and the problem's corner.
func (b *bench) medianHypervolume(p tradeOff) (float64, error) {
	var areas []float64
	for seed := range uint64(searchSeeds) {
		study := tune.Study[[]float64]{Space: unitCube(6), Searcher: tune.TPE, Trials: 100, Parallel: 1, Seed: seed,
			Minimize: true, Others: []tune.Metric{{Name: "y", Minimize: true}}}
		r, err := study.Run(b.ctx, func(_ context.Context, t *tune.Trial[[]float64]) error {
			x, y := p.values(t.Params[0], t.Params[1:])
			t.ReportWith(x, map[string]float64{"y": y})
			return nil
		})
		if err != nil {
			return 0, err
		}
		area, ceiling := 0.0, p.corner[1]
		for _, t := range r.Front {
			if x, y := t.Score, t.Numbers["y"]; x < p.corner[0] && y < ceiling {
				area += (p.corner[0] - x) * (ceiling - y)
				ceiling = y
			}
		}
		areas = append(areas, area)
	}
	return median(areas), nil
}

// importanceFound counts the seeds on which x2 and x5 rank first of eight. They are the arguments of the six-hump
// camel function, and each other setting adds a slight slope.
func (b *bench) importanceFound(searcher tune.Searcher) (found int, err error) {
	for seed := range uint64(searchSeeds) {
		study := tune.Study[[]float64]{Space: unitCube(8), Searcher: searcher, Trials: 100, Parallel: 1, Seed: seed,
			Minimize: true}
		r, err := study.Run(b.ctx, func(_ context.Context, t *tune.Trial[[]float64]) error {
			x, y := 4*t.Params[2]-2, 2*t.Params[5]-1
			value := (4-2.1*x*x+x*x*x*x/3)*x*x + x*y + (4*y*y-4)*y*y
			for _, other := range t.Params {
				value += other / 100
			}
			t.Report(value)
			return nil
		})
		if err != nil {
			return 0, err
		}
		shares := tune.Importance(r.Trials)
		lesser := min(shares["x2"], shares["x5"])
		atLeast := 0
		for _, share := range shares {
			if share >= lesser {
				atLeast++
			}
		}
		if atLeast == 2 {
			found++
		}
	}
	return found, nil
}
