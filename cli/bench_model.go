package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

// A benchPlan is a compiled model, with the step that is to be timed.
type benchPlan struct {
	step    func(nn.Batch) error
	profile func() []nn.Timing // each layer's time, summed over all steps so far
	close   func()
}

// A compileFunc is compileTraining or compileInference.
type compileFunc func(*nn.Net, nn.PlanConfig) (benchPlan, error)

func compileTraining(net *nn.Net, config nn.PlanConfig) (benchPlan, error) {
	plan, err := net.Training(nn.TrainingConfig{PlanConfig: config})
	if err != nil {
		return benchPlan{}, err
	}
	// Converting to the interface here keeps an allocation out of the step.
	var sgd optim.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	step := func(batch nn.Batch) error {
		if _, err := plan.Backward(batch); err != nil {
			return err
		}
		return plan.Update(sgd)
	}
	return benchPlan{step: step, profile: plan.Profile, close: plan.Close}, nil
}

func compileInference(net *nn.Net, config nn.PlanConfig) (benchPlan, error) {
	plan, err := net.Inference(config)
	if err != nil {
		return benchPlan{}, err
	}
	out := make([]float32, config.MaxBatch*graph.Size(net.Output()))
	step := func(batch nn.Batch) error { return plan.Run(out, batch.Input) }
	return benchPlan{step: step, profile: plan.Profile, close: plan.Close}, nil
}

// benchModelCommand is gaggle bench train or gaggle bench infer, with its flags.
type benchModelCommand struct {
	*app
	name    string // train or infer
	compile compileFunc

	architecture models.Architecture
	images       recipe.Images
	config       nn.PlanConfig
	seconds      float64
}

func (a *app) benchModel(name, short string, compile compileFunc) *cobra.Command {
	c := &benchModelCommand{app: a, name: name, compile: compile, config: nn.PlanConfig{MaxBatch: 32}, seconds: 1}
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Long:  short + ".\n\nThe input is one random batch in memory, and the figure comes from the median step.",
		Example: "  gaggle bench " + name + " --model convnet --batch-size 64 --threads 1\n" +
			"  gaggle bench " + name + " --model resnet50 --profile",
		Args: arguments(),
		RunE: a.action(c.run),
	}
	modelFlag(cmd, &c.architecture.Name, models.Default)
	intFlag(cmd, &c.config.MaxBatch, "batch-size", 1, 1<<16, "rows in a step")
	a.deviceFlag(cmd)
	threadsFlag(cmd, &c.config.Threads)
	intFlag(cmd, &c.images.Crop, "image-size", 1, 1<<13, "the side of a ResNet's input (default 224)")
	intFlag(cmd, &c.architecture.Classes, "classes", 1, 1<<20, "outputs of the model (default 10 for convnet, or 1000)")
	cmd.Flags().BoolVar(&c.config.Profile, "profile", false, "print the time and GFLOP/s of each layer")
	floatFlag(cmd, &c.seconds, "seconds", "how long to measure")
	return cmd
}

func (c *benchModelCommand) run(ctx context.Context, _ []string) error {
	c.architecture.Name = cmp.Or(c.architecture.Name, models.Default)
	c.config.Threads = cmp.Or(c.config.Threads, runtime.GOMAXPROCS(0))
	m, err := c.newModel()
	if err != nil {
		return err
	}
	plan, err := c.compile(m.Net, c.config)
	if err != nil {
		return err
	}
	defer plan.close()

	batch := randomBatch(m, c.config.MaxBatch)
	step, layers, err := timeSteps(ctx, plan, batch, c.seconds)
	if err != nil {
		return err
	}
	if c.config.Profile {
		if err := c.printProfile(layers); err != nil {
			return err
		}
	}
	return c.printSpeed(m.Net.Device(), step)
}

// newModel returns a model with random weights, on the device.
func (c *benchModelCommand) newModel() (*models.Model, error) {
	m, err := models.New(c.architecture, 0)
	if err != nil {
		return nil, err
	}
	m, err = c.images.Apply(m)
	if err != nil {
		return nil, err
	}
	if err := c.moveToDevice(m.Net); err != nil {
		return nil, err
	}
	return m, nil
}

// randomBatch returns a batch of noise, which names itself as the next one.
func randomBatch(m *models.Model, rows int) nn.Batch {
	random := mix.Rand(0, "bench")
	input := make([]float32, rows*graph.Size(m.Net.Input()))
	for i := range input {
		input[i] = float32(random.NormFloat64())
	}
	labels := make([]int, rows)
	for i := range labels {
		labels[i] = random.IntN(m.Architecture.Classes)
	}
	return nn.Batch{Input: input, Labels: labels, Next: input}
}

// timeSteps runs steps for so many seconds, after a warm-up. It returns the median time of a step and,
// if the plan is profiled, each layer's mean time in one.
func timeSteps(
	ctx context.Context, plan benchPlan, batch nn.Batch, seconds float64,
) (time.Duration, []nn.Timing, error) {
	const warmUpSteps, minSteps = 2, 3
	timeStep := func() (time.Duration, error) {
		start := time.Now()
		if err := plan.step(batch); err != nil {
			return 0, err
		}
		return time.Since(start), ctx.Err()
	}

	for range warmUpSteps {
		if _, err := timeStep(); err != nil {
			return 0, nil, err
		}
	}
	warmUp := plan.profile()

	var times []time.Duration
	start := time.Now()
	for len(times) < minSteps || time.Since(start).Seconds() < seconds {
		took, err := timeStep()
		if err != nil {
			return 0, nil, err
		}
		times = append(times, took)
	}

	layers := plan.profile()
	for i := range layers {
		layers[i].Time = (layers[i].Time - warmUp[i].Time) / time.Duration(len(times))
	}
	return median(times), layers, nil
}

// printProfile prints a line for each pass of each layer.
func (c *benchModelCommand) printProfile(layers []nn.Timing) error {
	if err := c.print(nil, "%-30s %-9s %10s %8s", "LAYER", "PASS", "MS", "GFLOP/S"); err != nil {
		return err
	}
	for _, t := range layers {
		ms := 1e3 * t.Time.Seconds()
		line := fields{"layer": t.Layer, "pass": t.Pass, "ms": ms}
		speed := ""
		if t.Flops > 0 {
			gflops := float64(c.config.MaxBatch*t.Flops) / float64(max(t.Time, 1)) // operations a nanosecond
			line["gflops"] = gflops
			speed = fmt.Sprintf(" %8.0f", gflops)
		}
		if err := c.print(line, "%-30s %-9s %10.3f%s", t.Layer, t.Pass, ms, speed); err != nil {
			return err
		}
	}
	return nil
}

// printSpeed prints the result, from the time of a step. A nil device is the CPU.
func (c *benchModelCommand) printSpeed(device nn.Device, step time.Duration) error {
	rows := c.config.MaxBatch
	rate := float64(rows) / step.Seconds()
	result := fields{
		"model":        c.architecture.Name,
		"batch":        rows,
		"device":       "cpu",
		"threads":      c.config.Threads,
		"cpu":          instructionSet(),
		"images_per_s": rate,
	}
	where := fmt.Sprintf("threads %d, %s", c.config.Threads, instructionSet())
	if device != nil {
		where = device.String()
		result["device"] = where
	}
	return c.print(result, "%s %s, batch %d, %s: %.1f images/s", c.architecture.Name, c.name, rows, where, rate)
}
