package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/registry"
)

// quantizeCommand holds the flags of gaggle models quantize.
type quantizeCommand struct {
	*modelsCommand
	dataSpec, inputsFile, out string
	config                    quantize.Config
	loading                   recipe.Loading

	float        *models.Model
	sample, test *source.Dataset // of --data; they may be one
}

func (c *modelsCommand) quantize() *cobra.Command {
	q := &quantizeCommand{modelsCommand: c, config: quantize.Config{MaxDrop: quantize.DefaultMaxDrop}}
	cmd := &cobra.Command{
		Use:   "quantize MODEL --data D|--inputs FILE --out DIR|--model-dir DIR",
		Short: "Store a model in int8, a quarter of the size and faster, if it stays as accurate",
		Long: `Store a model in int8. It is calibrated on a sample of the rows, and compared with MODEL on others.
If it is worse by more than --max-drop, its most sensitive layers stay in float32. If that is not enough, nothing is
stored. In a registry it is a new version, which goes live only if it passes the gate of gaggle tune.

` + modelHelp,
		Example: `  gaggle models quantize models/mnist --data sample --model-dir models
  gaggle models quantize encoder.onnx --inputs tokens.npz --out encoder-int8`,
		Args: arguments("MODEL"),
		RunE: c.action(q.run),
	}
	dataFlag(cmd, &q.dataSpec, "data", "images, of which any test split is compared on")
	addFlag(cmd, &q.inputsFile, "inputs", "FILE",
		"rows of the model's inputs, as .npz or .safetensors, or of its only one, as .npy", parseInputsFile)
	outputFlag(cmd, &q.out, "out", "DIR", "the model folder to write")
	outputFlag(cmd, &c.registry.Dir, "model-dir", "DIR", "the registry to store it in")
	nameFlag(cmd, &c.name, "MODEL's own in a registry, or else as for gaggle models import")
	addFlag(cmd, &q.config.MaxDrop, "max-drop", "float",
		"how far accuracy may fall or, without labels, the outputs' agreement from 1", parseShare)
	cmd.Flags().Uint64Var(&q.config.Seed, "seed", 0, "chooses the rows")
	c.modelFlags(cmd)
	threadsFlag(cmd, &q.config.Threads)
	loadingFlags(cmd, &q.loading, usualWorkers)
	c.sourceFlags(cmd)
	return cmd
}

func (q *quantizeCommand) run(ctx context.Context, args []string) (err error) {
	spec := args[0]
	if err := q.checkFlags(); err != nil {
		return err
	}
	q.modelChoices.tensorsOnly = q.inputsFile != ""
	q.float, err = q.readModel(ctx, spec)
	if err != nil {
		return err
	}
	if q.float.Precision == models.Int8 {
		return fmt.Errorf("%s is in int8 already", remote.Redact(spec))
	}
	if q.out == "" {
		q.name = q.nameInRegistry(spec)
		if err := registry.CheckName(q.name); err != nil {
			return usagef("%w; give another with --name", err)
		}
	}

	q.config.MaxDrop = max(q.config.MaxDrop, math.SmallestNonzeroFloat64) // 0 would mean the default
	q.config.Progress = func(task string, done, total int) {
		if q.display.Due() {
			q.display.Progress(task, int64(done), int64(total), fmt.Sprintf("%d of %d", done, total))
		}
	}
	from := q.fromTensors
	if q.dataSpec != "" {
		from = q.fromImages
		defer q.closeData()
	}
	m, r, err := from(ctx)
	q.display.Clear()
	if errors.Is(err, quantize.ErrInaccurate) {
		return fmt.Errorf("%w, so nothing was stored; --max-drop allows more", err)
	}
	if err != nil {
		return err
	}
	return q.store(ctx, m, r)
}

func (q *quantizeCommand) checkFlags() error {
	switch {
	case (q.dataSpec == "") == (q.inputsFile == ""):
		return usagef("expected either --data or --inputs, to calibrate on")
	case (q.out == "") == (q.registry.Dir == ""):
		return usagef("expected either --out or --model-dir, to store the model in")
	case q.out != "" && q.name != "":
		return usagef("--name is for --model-dir")
	case q.out != "":
		return checkQuantizedFolder(q.out)
	}
	return nil
}

// checkQuantizedFolder refuses a folder in which an int8 model would replace anything but another.
func checkQuantizedFolder(dir string) error {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	if stat, err := os.Stat(dir); err == nil && !stat.IsDir() {
		return usagef("--out %s is a file: expected a folder, from which gaggle models export makes an ONNX file", dir)
	}
	if has("live.json") || has("verdict.json") {
		return usagef("--out %s is part of a registry: --model-dir stores a version in one", dir)
	}
	if info, _ := models.ReadInfo(dir); info.Precision != models.Int8 && (has("model.json") || has("model.safetensors")) {
		return usagef("--out %s holds a model that is not in int8, which would be lost: name another folder", dir)
	}
	return nil
}

// nameInRegistry returns --name, or the name that a model has in a registry, or else the one that importing gives it.
func (q *quantizeCommand) nameInRegistry(spec string) string {
	path, _ := filepath.Abs(spec)
	for _, dir := range []string{path, filepath.Dir(path)} { // it is a name's folder, or a version's
		if q.name == "" && isNameDir(dir) {
			return filepath.Base(dir)
		}
	}
	return (&importCommand{modelsCommand: q.modelsCommand}).nameOf(q.float, spec)
}

func (q *quantizeCommand) fromTensors(ctx context.Context) (*models.Model, quantize.Result, error) {
	signature := q.float.Net.Signature()
	inputs, err := q.readInputs(q.inputsFile, signature.Inputs)
	if err != nil {
		return nil, quantize.Result{}, err
	}
	if !signature.Batched {
		q.notice("warning: the model has no free batch of independent rows, so it is compared on what calibrates it.")
	}
	m, r, err := quantize.Tensors(ctx, q.float, inputs, q.config)
	if err != nil {
		err = fmt.Errorf("%s: %w", q.inputsFile, err)
	}
	return m, r, err
}

func (q *quantizeCommand) fromImages(ctx context.Context) (*models.Model, quantize.Result, error) {
	if err := q.openImages(ctx); err != nil {
		return nil, quantize.Result{}, err
	}
	var validation data.Dataset[data.Example]
	if q.test != q.sample {
		validation = q.test
	}
	q.config.Workers, q.config.MaxSkips = q.loading.WorkersOr(q.test.Workers()), q.loading.MaxSkips
	return quantize.Images(ctx, q.float, q.sample, validation, q.config)
}

// openImages opens the data's training and test images, and checks that they suit the model.
func (q *quantizeCommand) openImages(ctx context.Context) (err error) {
	if !q.float.TakesImages() {
		return usagef("the model takes tensors, and not images: give --inputs")
	}
	q.sample, err = q.openData(ctx, q.dataSpec, trainingImages)
	if err != nil {
		return err
	}
	q.test, err = q.openData(ctx, q.dataSpec, testImages)
	if err != nil {
		return err
	}
	if q.float.Kind == models.Classifier {
		if _, err := recipe.Examples(ctx, q.test, &q.float.Info, q.notice); err != nil {
			return err
		}
	}
	q.describeData(ctx, asData, q.sample)
	if !sameSamples(ctx, q.sample, q.test) {
		q.describeData(ctx, asValidation, q.test)
		return nil
	}
	q.test.Close()
	q.test = q.sample
	if len(q.float.Seen) == 0 {
		return nil
	}
	return q.identifyFiles(ctx, q.test)
}

func (q *quantizeCommand) closeData() {
	if q.test != nil && q.test != q.sample {
		q.test.Close()
	}
	if q.sample != nil {
		q.sample.Close()
	}
}
