package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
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

type benchPlan interface {
	Profile() []nn.Timing
	Close()
}

// A stepper compiles a plan, and returns the step to be timed.
type stepper func(*nn.Net, nn.PlanConfig, *nn.Batch) (step func() error, plan benchPlan, err error)

func trainingStep(net *nn.Net, c nn.PlanConfig, b *nn.Batch) (func() error, benchPlan, error) {
	plan, err := net.Training(nn.TrainingConfig{PlanConfig: c})
	var sgd optim.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	return func() error {
		if _, err := plan.Backward(*b); err != nil {
			return err
		}
		return plan.Update(sgd)
	}, plan, err
}

func inferenceStep(net *nn.Net, c nn.PlanConfig, b *nn.Batch) (func() error, benchPlan, error) {
	plan, err := net.Inference(c)
	out := make([]float32, c.MaxBatch*graph.Size(net.Output()))
	return func() error { return plan.Run(out, b.Input) }, plan, err
}

func (a *app) benchModel(name, short string, compile stepper) *cobra.Command {
	var architecture models.Architecture
	var images recipe.Images
	config, seconds := nn.PlanConfig{MaxBatch: 32}, 1.0
	cmd := &cobra.Command{
		Use:     name,
		Short:   short,
		Long:    short + ".\n\nThe input is one random batch in memory, and the figure comes from the median step.",
		Example: "  gaggle bench " + name + " --model convnet --batch-size 64 --threads 1\n  gaggle bench " + name + " --model resnet50 --profile",
		Args:    arguments(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			architecture.Name = cmp.Or(architecture.Name, models.Default)
			m, err := models.New(architecture, 0)
			if err == nil {
				m, err = images.Apply(m)
			}
			if err == nil {
				err = a.place(m.Net)
			}
			if err != nil {
				return err
			}
			config.Threads = cmp.Or(config.Threads, runtime.GOMAXPROCS(0))
			var batch nn.Batch
			step, plan, err := compile(m.Net, config, &batch)
			if err != nil {
				return err
			}
			defer plan.Close()
			batch = randomBatch(m, config.MaxBatch)
			batch.Next = batch.Input
			each, timings, err := timeSteps(ctx, seconds, step, plan)
			if err == nil && config.Profile {
				err = a.printProfile(timings, config.MaxBatch)
			}
			if err != nil {
				return err
			}
			set, _ := kernel.Select()
			rate := float64(config.MaxBatch) / each.Seconds()
			device, where := "cpu", fmt.Sprintf("threads %d, %v", config.Threads, set)
			if d := m.Net.Device(); d != nil {
				device, where = d.String(), d.String()
			}
			return a.print(fields{"model": architecture.Name, "batch": config.MaxBatch, "device": device, "threads": config.Threads, "cpu": set.String(), "images_per_s": rate},
				"%s %s, batch %d, %s: %.1f images/s", architecture.Name, name, config.MaxBatch, where, rate)
		}),
	}
	modelFlag(cmd, &architecture.Name, models.Default)
	intFlag(cmd, &config.MaxBatch, "batch-size", 1, 1<<16, "rows in a step")
	a.deviceFlag(cmd)
	threadsFlag(cmd, &config.Threads)
	intFlag(cmd, &images.Crop, "image-size", 1, 1<<13, "the side of a ResNet's input (default 224)")
	intFlag(cmd, &architecture.Classes, "classes", 1, 1<<20, "outputs of the model (default 10 for convnet, or 1000)")
	cmd.Flags().BoolVar(&config.Profile, "profile", false, "print the time and GFLOP/s of each layer")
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

// timeSteps returns the median step, and what each layer takes of the mean one.
func timeSteps(ctx context.Context, seconds float64, step func() error, plan benchPlan) (time.Duration, []nn.Timing, error) {
	const warmUp, least = 2, 3
	var times []time.Duration
	var cold []nn.Timing
	for start := time.Now(); len(times) < warmUp+least || time.Since(start).Seconds() < seconds; {
		before := time.Now()
		if err := cmp.Or(step(), ctx.Err()); err != nil {
			return 0, nil, err
		}
		if times = append(times, time.Since(before)); len(times) == warmUp {
			start, cold = time.Now(), plan.Profile()
		}
	}
	timings := plan.Profile()
	for i := range timings {
		timings[i].Time = (timings[i].Time - cold[i].Time) / time.Duration(len(times)-warmUp)
	}
	return median(times[warmUp:]), timings, nil
}

func (a *app) printProfile(timings []nn.Timing, rows int) error {
	err := a.print(nil, "%-30s %-9s %10s %8s", "LAYER", "PASS", "MS", "GFLOP/S")
	for _, t := range timings {
		line, speed := fields{"layer": t.Layer, "pass": t.Pass, "ms": 1e3 * t.Time.Seconds()}, ""
		if t.Flops > 0 {
			line["gflops"] = float64(rows*t.Flops) / float64(max(t.Time, 1))
			speed = fmt.Sprintf(" %8.0f", line["gflops"])
		}
		err = cmp.Or(err, a.print(line, "%-30s %-9s %10.3f%s", t.Layer, t.Pass, line["ms"], speed))
	}
	return err
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return max(times[len(times)/2], 1)
}
