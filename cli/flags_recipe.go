package cli

// This file has the flags that say what model to train, and how.

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
)

// recipeFlags adds the flags that train and tune share. A command calls finishRecipe once they are parsed.
// defaultWorkers is only for the help.
func recipeFlags(cmd *cobra.Command, r *recipe.Recipe, defaultWorkers string) {
	flags := cmd.Flags()
	modelFlag(cmd, &r.Architecture.Name, "that of the first weights, or convnet")
	pathFlag(cmd, &r.Init, "init", "FILE",
		"first weights: a PyTorch checkpoint, a safetensors file, a model folder or hf://OWNER/NAME")
	renameFlag(cmd, &r.Weights)
	intFlag(cmd, &r.Architecture.Classes, "classes", 1, 1<<20,
		"outputs of the model; with --init, another number makes a new last layer (default from the data)")
	intFlag(cmd, &r.Architecture.LayerSize, "layer-size", 1, 1<<16,
		"width of convnet's hidden layer (default from --init, or 192)")
	flags.StringSliceVar(&r.Freeze, "freeze", nil, "`LAYERS` to leave as they are, such as conv1,bn1,layer1")
	flags.BoolVar(&r.HeadOnly, "head-only", false,
		"train only the last layer, on features that are computed once for each image and cached")

	imageFlags(cmd, &r.Images)
	augmentFlags(cmd, &r.Augmenting)
	loadingFlags(cmd, &r.Loading, defaultWorkers)
	optimizerFlags(cmd, &r.Optimizing)

	intFlag(cmd, &r.Epochs, "epochs", 1, 1<<30, "passes over the data")
	intFlag(cmd, &r.BatchSize, "batch-size", 1, 1<<20, "rows in a step, shared out among the ranks")
	intFlag(cmd, &r.Accumulate, "accumulate", 1, 1<<20,
		"run each batch in this many parts and add their gradients, to save memory")
	floatFlag(cmd, &r.LabelSmoothing, "label-smoothing", "the share of each label that is spread over all classes")
	flags.BoolVar(&r.Balance, "balance", false,
		"give each class the same weight in the loss, however rare, and judge by balanced accuracy")
	flags.Uint64Var(&r.Seed, "seed", 0, "fixes the first weights, the order of the samples and their crops")
	flags.BoolVar(&r.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	lanesFlag(cmd, &r.Lanes)
	threadsFlag(cmd, &r.Threads)
}

// optimizerFlags adds the flags of the optimizer, and of its learning rate's schedule.
func optimizerFlags(cmd *cobra.Command, o *recipe.Optimizing) {
	optimizer, decay := "sgd", "all" // finishRecipe reads them from the flags
	choiceFlag(cmd, &optimizer, "optimizer", "the optimizer", "sgd", "adamw")
	floatFlag(cmd, &o.LR, "lr", "learning rate, 0.001 for adamw")
	addFlag(cmd, &o.HeadLR, "head-lr", "float", "learning rate of the last layer, which --lr alone sets too", parseRate)
	floatFlag(cmd, &o.Momentum, "momentum", "momentum of sgd")
	cmd.Flags().BoolVar(&o.Nesterov, "nesterov", false, "use Nesterov's momentum")
	floatFlag(cmd, &o.WeightDecay, "weight-decay", "weight decay, 0.01 for adamw")
	choiceFlag(cmd, &decay, "decay", "whether norms and biases decay too, or only matrices", "all", "matrices")
	pairFlag(cmd, &o.Betas, "betas", "the decays `B1,B2` of adamw's two averages (default 0.9,0.999)")
	floatFlag(cmd, &o.Eps, "eps", "added to adamw's divisor")
	floatFlag(cmd, &o.Clip, "clip", "scale the gradients down to this norm, or with 0 never")

	choiceFlag(cmd, &o.Schedule, "schedule", "how the learning rate falls", recipe.Schedules...)
	intFlag(cmd, &o.WarmUp, "warmup-steps", 0, math.MaxInt32,
		"the first steps, over which the learning rate rises to --lr")
	intFlag(cmd, &o.StepEvery, "step-every", 1, 1<<30, "epochs between the falls of the step schedule")
	floatFlag(cmd, &o.Gamma, "gamma", "what each fall multiplies the learning rate by")
	floatFlag(cmd, &o.Floor, "lr-floor", "the share of --lr at which the cosine schedule ends")

	for _, name := range suitedFlags {
		cmd.Flags().Lookup(name).Usage += "; a model may have its own default"
	}
}

// suitedFlags are those whose defaults recipe.Recipe.Suit chooses.
// The help shows those of a ResNet.
var suitedFlags = []string{"optimizer", "lr", "head-lr", "weight-decay", "decay", "clip", "schedule", "warmup-steps"}

// defaultsHelp is for the help of train and tune.
const defaultsHelp = `The defaults below are those of convnet and the ResNets.
Any other model has its own: AdamW at a rate that suits it, with a warm-up, a cosine schedule and clipping, and from
trained weights a higher rate for the last layer and milder crops. A run begins by printing them. A flag always wins,
and with --optimizer or --momentum there is no warm-up, schedule or clipping but what flags ask for.`

// parseRate parses a learning rate that cannot be 0.
func parseRate(text string) (float64, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !(x > 0 && x <= math.MaxFloat32) { // in this form, a NaN fails too
		return 0, errors.New("expected a finite number above 0")
	}
	return x, nil
}

// finishRecipe notes which flags were given, and refuses a flag that would do nothing.
func finishRecipe(cmd *cobra.Command, r *recipe.Recipe) error {
	flags := cmd.Flags()
	r.AdamW = flags.Lookup("optimizer").Value.String() == "adamw"
	r.DecayMatricesOnly = flags.Lookup("decay").Value.String() == "matrices"
	r.Asked = map[string]bool{}
	flags.Visit(func(f *pflag.Flag) { r.Asked[strings.ReplaceAll(f.Name, "-", "_")] = true })

	dependencies := []struct {
		flags []string
		need  string
		met   bool
	}{
		{[]string{"betas", "eps"}, "--optimizer adamw", r.AdamW},
		{[]string{"momentum", "nesterov"}, "--optimizer sgd", !r.AdamW},
		{[]string{"step-every", "gamma"}, "--schedule step", r.Schedule == "step"},
		{[]string{"lr-floor"}, "--schedule cosine", r.Schedule == "cosine"},
		{[]string{"rename"}, "--init", r.Init != ""},
	}
	for _, d := range dependencies {
		for _, name := range d.flags {
			if flags.Changed(name) && !d.met {
				return usagef("--%s needs %s", name, d.need)
			}
		}
	}
	return checkHeadOnlyFlags(r)
}

// checkHeadOnlyFlags refuses the flags that --head-only rules out.
func checkHeadOnlyFlags(r *recipe.Recipe) error {
	switch {
	case !r.HeadOnly:
		return nil
	case len(r.Freeze) > 0:
		return usagef("--head-only freezes all but the last layer already: leave out --freeze")
	case r.Chosen(false) != nil:
		return usagef("--head-only sees each image once, with no random crop or flip: " +
			"leave out --augment, --crop-scale, --crop-ratio and --no-flip, or use --freeze in its place")
	}
	return nil
}

// modelFlag adds --model, which names an architecture. byDefault is only for the help.
func modelFlag(cmd *cobra.Command, p *string, byDefault string) {
	list := someArchitectures()
	usage := "the architecture: " + list + " (default " + byDefault + ")"
	addFlag(cmd, p, "model", "M", usage, func(text string) (string, error) {
		name := strings.ToLower(text)
		if !slices.Contains(models.Names(), name) {
			return "", errors.New("expected " + list)
		}
		return name, nil
	})
	completeWith(cmd, "model", models.Names())
}

// someArchitectures names the first few, since all would fill a screen.
func someArchitectures() string {
	names := models.Names()
	return strings.Join(names[:min(len(names), 4)], ", ") + ", or another in docs/reference/models.md"
}

func renameFlag(cmd *cobra.Command, w *recipe.Weights) {
	const usage = "change the start of names in a file of weights, as `OLD=NEW`; it may be repeated"
	cmd.Flags().Func("rename", usage, func(text string) error {
		from, to, ok := strings.Cut(text, "=")
		if !ok || from == "" {
			return errors.New("expected OLD=NEW, such as head=fc or backbone.=")
		}
		w.Renames = append(w.Renames, [2]string{from, to})
		return nil
	})
}

func threadsFlag(cmd *cobra.Command, p *int) {
	intFlag(cmd, p, "threads", 0, 1<<10, "threads to compute on, which never change the result (default all cores)")
}
