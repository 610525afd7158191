package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
)

// recipeFlags adds the flags that train and tune share. A command calls finishRecipe once they are parsed.
func recipeFlags(cmd *cobra.Command, r *recipe.Recipe, workers string) {
	f := cmd.Flags()
	modelFlag(cmd, &r.Architecture.Name, "that of the first weights, or convnet")
	pathFlag(cmd, &r.Init, "init", "FILE", "first weights: a PyTorch checkpoint, a safetensors file or a model folder")
	renameFlag(cmd, &r.Weights)
	intFlag(cmd, &r.Architecture.Classes, "classes", 1, 1<<20, "outputs of the model; with --init, another number makes a new last layer (default from the data)")
	intFlag(cmd, &r.Architecture.LayerSize, "layer-size", 1, 1<<16, "width of convnet's hidden layer (default from --init, or 192)")
	f.StringSliceVar(&r.Freeze, "freeze", nil, "`LAYERS` to leave as they are, such as conv1,bn1,layer1")
	imageFlags(cmd, &r.Images)
	augmentFlags(cmd, &r.Augmenting)
	loadingFlags(cmd, &r.Loading, workers)
	optimizerFlags(cmd, &r.Optimizing)

	intFlag(cmd, &r.Epochs, "epochs", 1, 1<<30, "passes over the data")
	intFlag(cmd, &r.BatchSize, "batch-size", 1, 1<<20, "rows in a step, shared out among the ranks")
	intFlag(cmd, &r.Accumulate, "accumulate", 1, 1<<20, "run each batch in this many parts and add their gradients, to save memory")
	rateFlag(cmd, &r.LabelSmoothing, "label-smoothing", "the share of each label that is spread over all classes")
	f.Uint64Var(&r.Seed, "seed", 0, "fixes the first weights, the order of the samples and their crops")
	f.BoolVar(&r.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	lanesFlag(cmd, &r.Lanes)
	threadsFlag(cmd, &r.Threads)
}

func optimizerFlags(cmd *cobra.Command, o *recipe.Optimizing) {
	name := "sgd"
	choiceFlag(cmd, &name, "optimizer", "the optimizer", "sgd", "adamw")
	rateFlag(cmd, &o.LR, "lr", "learning rate, 0.001 for adamw unless given")
	rateFlag(cmd, &o.Momentum, "momentum", "momentum of sgd")
	cmd.Flags().BoolVar(&o.Nesterov, "nesterov", false, "use Nesterov's momentum")
	rateFlag(cmd, &o.WeightDecay, "weight-decay", "weight decay, 0.01 for adamw unless given")
	pairFlag(cmd, &o.Betas, "betas", "the decays `B1,B2` of adamw's two averages (default 0.9,0.999)")
	rateFlag(cmd, &o.Eps, "eps", "added to adamw's divisor")
	rateFlag(cmd, &o.Clip, "clip", "scale the gradients down to this norm (default never)")
	choiceFlag(cmd, &o.Schedule, "schedule", "how the learning rate falls", recipe.Schedules...)
	intFlag(cmd, &o.WarmUp, "warmup-steps", 0, math.MaxInt32, "the first steps, over which the learning rate rises to --lr")
	intFlag(cmd, &o.StepEvery, "step-every", 1, 1<<30, "epochs between the falls of the step schedule")
	rateFlag(cmd, &o.Gamma, "gamma", "what each fall multiplies the learning rate by")
	rateFlag(cmd, &o.Floor, "lr-floor", "the share of --lr at which the cosine schedule ends")
}

// finishRecipe sets the defaults that depend on other flags, and refuses a flag that would do nothing.
func finishRecipe(cmd *cobra.Command, r *recipe.Recipe) error {
	f := cmd.Flags()
	if r.AdamW = f.Lookup("optimizer").Value.String() == "adamw"; r.AdamW && !f.Changed("lr") {
		r.LR = 0.001
	}
	if r.AdamW && !f.Changed("weight-decay") {
		r.WeightDecay = 0.01
	}
	for _, need := range []struct {
		met   bool
		what  string
		flags []string
	}{
		{r.AdamW, "--optimizer adamw", []string{"betas", "eps"}},
		{!r.AdamW, "--optimizer sgd", []string{"momentum", "nesterov"}},
		{r.Schedule == "step", "--schedule step", []string{"step-every", "gamma"}},
		{r.Schedule == "cosine", "--schedule cosine", []string{"lr-floor"}},
		{r.Init != "", "--init", []string{"rename"}},
	} {
		if i := slices.IndexFunc(need.flags, f.Changed); i >= 0 && !need.met {
			return usagef("--%s needs %s", need.flags[i], need.what)
		}
	}
	return nil
}

func choiceFlag(cmd *cobra.Command, p *string, name, usage string, choices ...string) {
	all := strings.Join(choices, ", ")
	addFlag(cmd, p, name, "NAME", usage+": "+all, func(text string) (string, error) {
		if choice := strings.ReplaceAll(strings.ToLower(text), "_", "-"); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", errors.New("expected " + all)
	})
	declare(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// parseNumbers takes a list as Python prints one, too.
func parseNumbers(text string) (numbers []float64, err error) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",[]() ", r) }) {
		x, err := strconv.ParseFloat(word, 64)
		if err != nil || x-x != 0 {
			return nil, fmt.Errorf("expected finite numbers with commas between them, found %q", word)
		}
		numbers = append(numbers, x)
	}
	if numbers == nil {
		return nil, errors.New("it is empty")
	}
	return numbers, nil
}

func pairFlag(cmd *cobra.Command, p *[2]float64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		numbers, err := parseNumbers(text)
		if copy(p[:], numbers); err == nil && len(numbers) != 2 {
			return errors.New("expected two numbers")
		}
		return err
	})
}

func imageFlags(cmd *cobra.Command, i *recipe.Images) {
	intFlag(cmd, &i.Crop, "image-size", 1, 1<<13, "the side of a ResNet's input; also --crop (default 224)")
	intFlag(cmd, &i.Resize, "resize", 1, 1<<13, "scale an image's short side to this, before its centre is cropped (default 8/7 of a ResNet's input)")
	for name, p := range map[string]*[]float64{"mean": &i.Mean, "std": &i.Std} {
		cmd.Flags().Func(name, "the "+name+" of the channels `R,G,B` or one for all, on a scale of 0 to 1 (default ImageNet's, or MNIST's for convnet)", func(text string) (err error) {
			if *p, err = parseNumbers(text); err == nil && name == "mean" && slices.Max(*p) > 1 {
				return errors.New("pixels go from 0 to 1 here, so divide the mean and the deviation by 255")
			}
			return err
		})
	}
}

func renameFlag(cmd *cobra.Command, w *recipe.Weights) {
	cmd.Flags().Func("rename", "change the start of names in a file of weights, as `OLD=NEW`; it may be repeated", func(text string) error {
		from, to, ok := strings.Cut(text, "=")
		if w.Renames = append(w.Renames, [2]string{from, to}); !ok || from == "" {
			return errors.New("expected OLD=NEW, such as head=fc or backbone.=")
		}
		return nil
	})
}

func augmentFlags(cmd *cobra.Command, a *recipe.Augmenting) {
	cmd.Flags().BoolVar(&a.Augment, "augment", false, "crop and flip at random (the default, but for convnet)")
	cmd.Flags().BoolVar(&a.NoAugment, "no-augment", false, "resize and crop the centre, as for prediction")
	pairFlag(cmd, &a.Crop.Scale, "crop-scale", "the range `LOW,HIGH` of the share of an image's area in a random crop (default 0.08,1)")
	pairFlag(cmd, &a.Crop.Ratio, "crop-ratio", "the range `LOW,HIGH` of a random crop's width over its height (default 0.75,1.333)")
	cmd.Flags().BoolVar(&a.NoFlip, "no-flip", false, "crop at random, but never flip")
	for _, name := range []string{"augment", "crop-scale", "crop-ratio"} {
		cmd.MarkFlagsMutuallyExclusive("no-augment", name)
	}
}

const allCoresLoad = "all cores, or 0 for IDX files"

func loadingFlags(cmd *cobra.Command, l *recipe.Loading, workers string) {
	addFlag(cmd, &l.Workers, "workers", "int", "goroutines that load batches ahead, which never change them (default "+workers+")", func(text string) (*int, error) {
		n, err := parseInt(text, 0, 1<<10)
		return &n, err
	})
	intFlag(cmd, &l.MaxSkips, "max-skips", 0, math.MaxInt32, "how many damaged samples a pass over the data may leave out (default none)")
}

func lanesFlag(cmd *cobra.Command, p *int) {
	*p = 16
	intFlag(cmd, p, "lanes", 1, 1<<20, "how many shards a batch mixes")
}

// durationFlag adds a flag that takes a time such as 90s or 5m. A bare number means seconds.
func durationFlag(cmd *cobra.Command, p *time.Duration, name, usage string) {
	addFlag(cmd, p, name, "TIME", usage, func(text string) (time.Duration, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return 0, errors.New("expected a time such as 90s, 5m or 2h")
		}
		return d, nil
	})
}
