package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// benchModelCommand is gaggle bench train or gaggle bench infer, with its flags.
type benchModelCommand struct {
	*app
	name    string // train or infer
	compile compileFunc

	model   string // an architecture's name, or a MODEL
	classes int
	sizes   benchSizes
	config  nn.PlanConfig
	seconds float64

	precision string // of inference, if it is not the model's own
}

func (a *app) benchModel(name, short string, compile compileFunc) *cobra.Command {
	c := &benchModelCommand{app: a, name: name, compile: compile, model: models.Default, seconds: 1}
	cmd := &cobra.Command{
		Use:   name + " [MODEL]",
		Short: short,
		Long: short + `.

The figure comes from the median step on one batch in memory. An input of float32 is noise, and any other is ones.
--model, or the argument, is an architecture, which gets random weights, or a MODEL.

` + modelHelp,
		Example: "  gaggle bench " + name + " --model convnet --batch-size 64 --threads 1\n" +
			"  gaggle bench " + name + " --model model.onnx --dim height=320 --dim width=320 --profile",
		Args: modelAsArgument,
		RunE: a.action(c.run),
	}
	usage := "a MODEL, or an architecture: " + someArchitectures()
	addFlag(cmd, &c.model, "model", "M", usage, parseBenchModel)
	c.sizes.addFlags(cmd)
	a.deviceFlag(cmd)
	threadsFlag(cmd, &c.config.Threads)
	intFlag(cmd, &c.modelChoices.images.Crop, "image-size", 1, 1<<13,
		"the side of the images, if the model allows (default 224)")
	intFlag(cmd, &c.classes, "classes", 1, 1<<20, "outputs of an architecture (default 10 for convnet, or 1000)")
	cmd.Flags().BoolVar(&c.config.Profile, "profile", false,
		"print the time and GFLOP/s of each layer, and mark those that have no fast kernel")
	if name == "infer" {
		choiceFlag(cmd, &c.precision, "precision", "int8 first quantizes the model, calibrating on the noise",
			models.Float32.String(), models.Int8.String())
	}
	floatFlag(cmd, &c.seconds, "seconds", "how long to measure")
	return cmd
}

// modelAsArgument takes a lone argument for --model.
func modelAsArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && !cmd.Flags().Changed("model") {
		return cmd.Flags().Set("model", args[0])
	}
	return arguments()(cmd, args)
}

// parseBenchModel accepts an architecture's name in any case, a path that exists, or an address such as hf://.
func parseBenchModel(text string) (string, error) {
	if name := strings.ToLower(text); slices.Contains(models.Names(), name) {
		return name, nil
	}
	if _, err := os.Stat(text); err != nil && !strings.Contains(text, "://") {
		return "", errors.New("there is no such file or folder: expected one, or " + someArchitectures())
	}
	return text, nil
}

func (c *benchModelCommand) run(ctx context.Context, _ []string) error {
	m, err := c.chosenModel(ctx)
	if err != nil {
		return err
	}
	inputs, rows, err := c.sizes.resolve(m)
	if err != nil {
		return err
	}
	m, err = c.inPrecision(ctx, m, inputs)
	if err != nil {
		return err
	}
	if err := c.moveToDevice(m.Net); err != nil {
		return err
	}
	c.config.MaxBatch = rows
	c.config.Threads = cmp.Or(c.config.Threads, runtime.GOMAXPROCS(0))
	plan, err := c.compile(m.Net, inputs, c.config)
	if err != nil {
		return err
	}
	defer plan.close()

	step, layers, err := timeSteps(ctx, plan, c.seconds)
	if err != nil {
		return err
	}
	if c.config.Profile {
		if err := c.printProfile(layers); err != nil {
			return err
		}
	}
	return c.printSpeed(m, step)
}

// chosenModel returns the model that --model names.
func (c *benchModelCommand) chosenModel(ctx context.Context) (*models.Model, error) {
	if slices.Contains(models.Names(), c.model) {
		m, err := models.New(models.Architecture{Name: c.model, Classes: c.classes}, 0)
		if err != nil {
			return nil, err
		}
		return c.modelChoices.images.Apply(m)
	}
	if c.classes != 0 {
		return nil, usagef("--classes is for an architecture, and %s has its own outputs", c.model)
	}
	c.modelChoices.tensorsOnly = true
	return c.openModel(ctx, c.model)
}

// inPrecision returns a model in the precision that --precision names.
func (c *benchModelCommand) inPrecision(ctx context.Context, m *models.Model, inputs []nn.Port) (*models.Model, error) {
	switch {
	case c.precision == "" || c.precision == m.Precision.String():
		return m, nil
	case m.Precision != models.Float32:
		return nil, usagef("--precision is %s, and %s is in %v", c.precision, c.model, m.Precision)
	}
	batch, err := benchInputs(inputs)
	if err != nil {
		return nil, err
	}
	quantized, err := link.QuantizeUnchecked(ctx, m, batch, c.config.Threads)
	if err != nil {
		return nil, err
	}
	return quantized.(*models.Model), nil
}

// timeSteps runs steps for so many seconds, after a warm-up. It returns the median time of a step and,
// if the plan is profiled, each layer's mean time in one.
func timeSteps(ctx context.Context, plan benchPlan, seconds float64) (time.Duration, []nn.Timing, error) {
	const warmUpSteps, minSteps = 2, 3
	timeStep := func() (time.Duration, error) {
		start := time.Now()
		if err := plan.step(); err != nil {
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

// printProfile prints a line for each pass of each layer, and then the share of the time that had no fast kernel.
func (c *benchModelCommand) printProfile(layers []nn.Timing) error {
	width := 30
	for _, t := range layers {
		width = max(width, min(len(t.Layer), 70))
	}
	if err := c.print(nil, "%-*s %-9s %10s %8s", width, "LAYER", "PASS", "MS", "GFLOP/S"); err != nil {
		return err
	}

	var total, plain time.Duration
	for _, t := range layers {
		ms := 1e3 * t.Time.Seconds()
		line := fields{"layer": t.Layer, "pass": t.Pass, "ms": ms, "plain": t.Plain}
		var speed, mark string
		if t.Flops > 0 {
			gflops := float64(c.config.MaxBatch*t.Flops) / float64(max(t.Time, 1)) // operations a nanosecond
			line["gflops"] = gflops
			speed = fmt.Sprintf("%.0f", gflops)
		}
		total += t.Time
		if t.Plain {
			plain += t.Time
			mark = "plain"
		}
		text := fmt.Sprintf("%-*s %-9s %10.3f %8s  %s", width, t.Layer, t.Pass, ms, speed, mark)
		if err := c.print(line, "%s", strings.TrimRight(text, " ")); err != nil {
			return err
		}
	}
	if plain == 0 {
		return nil
	}
	return c.print(nil, "The layers marked plain, which fell back to the plain evaluation, take %.1f%% of the time.",
		100*plain.Seconds()/total.Seconds())
}

// printSpeed prints the result, from the time of a step.
func (c *benchModelCommand) printSpeed(m *models.Model, step time.Duration) error {
	rows := c.config.MaxBatch
	rate := float64(rows) / step.Seconds()
	result := fields{
		"model":        c.model,
		"batch":        rows,
		"device":       "cpu",
		"threads":      c.config.Threads,
		"cpu":          instructionSet(),
		"precision":    m.Precision.String(),
		"images_per_s": rate,
	}
	where := fmt.Sprintf("threads %d, %s", c.config.Threads, instructionSet())
	if device := m.Net.Device(); device != nil {
		where = device.String()
		result["device"] = where
	}
	if m.Precision != models.Float32 {
		where += ", " + m.Precision.String()
	}
	unit := "rows"
	if m.TakesImages() {
		unit = "images"
	}
	return c.print(result, "%s %s, batch %d, %s: %.1f %s/s", c.model, c.name, rows, where, rate, unit)
}
