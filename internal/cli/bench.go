package cli

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

func (a *app) bench() *cobra.Command {
	return group(&cobra.Command{
		Use:     "bench",
		Short:   "Measure speed on this machine",
		Example: "  gaggle bench train --model convnet --batch-size 64 --threads 1",
	},
		a.benchModel("train", "Time a training step: forward, backward and SGD", trainingStep),
		a.benchModel("infer", "Time inference", inferenceStep),
		a.benchLoader(), a.benchAllReduce())
}

// A stepper compiles a plan, and returns the step to be timed and a function that ends the plan.
type stepper func(*nn.Net, nn.PlanConfig, nn.Batch) (step func() error, end func(), err error)

func trainingStep(net *nn.Net, c nn.PlanConfig, b nn.Batch) (func() error, func(), error) {
	plan, err := net.Training(nn.TrainingConfig{PlanConfig: c})
	var sgd optim.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	return func() error {
		if _, err := plan.Backward(b); err != nil {
			return err
		}
		return plan.Update(sgd)
	}, plan.Close, err
}

func inferenceStep(net *nn.Net, c nn.PlanConfig, b nn.Batch) (func() error, func(), error) {
	plan, err := net.Inference(c)
	out := make([]float32, c.MaxBatch*graph.Size(net.Output()))
	return func() error { return plan.Run(out, b.Input) }, plan.Close, err
}

func (a *app) benchModel(name, short string, compile stepper) *cobra.Command {
	var architecture models.Architecture
	config, seconds := nn.PlanConfig{MaxBatch: 32}, 1.0
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Long:    short + ".\n\nThe input is one random batch in memory, and the figure comes from the median step.",
		Example: "  gaggle bench " + name + " --model convnet --batch-size 64 --threads 1",
		Args:    arguments(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			m, err := models.New(architecture, 0)
			if err != nil {
				return err
			}
			config.Threads = cmp.Or(config.Threads, runtime.GOMAXPROCS(0))
			step, end, err := compile(m.Net, config, randomBatch(m, config.MaxBatch))
			if err != nil {
				return err
			}
			defer end()
			each, err := medianTime(ctx, seconds, step)
			if err != nil {
				return err
			}
			set, _ := kernel.Select()
			rate := float64(config.MaxBatch) / each.Seconds()
			return a.print(fields{"model": architecture.Name, "batch": config.MaxBatch, "threads": config.Threads, "cpu": set.String(), "images_per_s": rate},
				"%s %s, batch %d, threads %d, %v: %.0f images/s", architecture.Name, name, config.MaxBatch, config.Threads, set, rate)
		}),
	}
	modelFlag(cmd, &architecture.Name)
	intFlag(cmd, &config.MaxBatch, "batch-size", 1, 1<<16, "rows in a step")
	threadsFlag(cmd, &config.Threads)
	rateFlag(cmd, &seconds, "seconds", "how long to measure")
	return cmd
}

func randomBatch(m *models.Model, rows int) nn.Batch {
	r, b := mix.Rand(0, "bench"), nn.Batch{Input: make([]float32, rows*graph.Size(m.Net.Input())), Labels: make([]int, rows)}
	for i := range b.Input {
		b.Input[i] = float32(r.NormFloat64())
	}
	for i := range b.Labels {
		b.Labels[i] = r.IntN(m.Architecture.Classes)
	}
	return b
}

func medianTime(ctx context.Context, seconds float64, step func() error) (time.Duration, error) {
	const warmUp, least = 2, 3
	var times []time.Duration
	for start := time.Now(); len(times) < warmUp+least || time.Since(start).Seconds() < seconds; {
		before := time.Now()
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			return 0, err
		}
		times = append(times, time.Since(before))
	}
	return median(times[warmUp:]), nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return max(times[len(times)/2], 1)
}
