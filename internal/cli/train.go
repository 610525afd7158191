package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/source"
	"github.com/gaggle-ml/gaggle/internal/term"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/train"
)

// A trainJob is one rank's run of the train command.
type trainJob struct {
	*app
	data, val, out, init string
	architecture         models.Architecture
	sgd                  optim.SGD
	config               train.Config
	loading              loading

	model                *models.Model
	source, testSource   *source.Source
	training, validation data.Dataset[data.Example]
	samples              int // used so far
}

func (a *app) train() *cobra.Command {
	j := &trainJob{app: a, sgd: optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}, config: train.Config{Epochs: 3, BatchSize: 32}}
	cmd := &cobra.Command{
		Use:   "train --data D --out DIR",
		Short: "Train a model, in one process or in several",
		Long: `Train a model with SGD on every row of --data, and save it as a model folder, replacing any in --out.

Under a launcher, the ranks share each batch and exchange gradients. The same seed gives the same
weights on any number of threads; the number of ranks changes only their rounding.`,
		Example: `  gaggle train --model convnet --data sample --val sample --out trained
  gaggle run -n 2 -- gaggle train --model convnet --data sample --out trained`,
		Args: arguments(),
		RunE: a.action(func(ctx context.Context, _ []string) error { return j.run(ctx) }),
	}
	dataFlag(cmd, &j.data, "data", "the data to train on")
	dataFlag(cmd, &j.val, "val", "the data whose test images are scored after each epoch")
	pathFlag(cmd, &j.out, "out", "DIR", "the model folder to write")
	pathFlag(cmd, &j.init, "init", "FILE", "first weights: a PyTorch state dict saved as safetensors, or a model folder")
	modelFlag(cmd, &j.architecture.Name)
	intFlag(cmd, &j.architecture.Classes, "classes", 1, 1<<20, "outputs of the model; with --init, another number makes a new last layer (default from the data)")
	intFlag(cmd, &j.architecture.LayerSize, "layer-size", 1, 1<<16, "width of convnet's hidden layer (default from --init, or 192)")
	intFlag(cmd, &j.config.Epochs, "epochs", 1, 1<<30, "passes over the data")
	intFlag(cmd, &j.config.MaxSteps, "max-steps", 0, math.MaxInt32, "stop after this many optimizer steps (default no limit)")
	intFlag(cmd, &j.config.BatchSize, "batch-size", 1, 1<<20, "rows in a step, shared out among the ranks")
	rateFlag(cmd, &j.sgd.LR, "lr", "learning rate")
	rateFlag(cmd, &j.sgd.Momentum, "momentum", "momentum")
	rateFlag(cmd, &j.sgd.WeightDecay, "weight-decay", "weight decay")
	cmd.Flags().Uint64Var(&j.config.Seed, "seed", 0, "fixes the first weights and the order of the samples")
	cmd.Flags().BoolVar(&j.config.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	threadsFlag(cmd, &j.config.Threads)
	j.loading.trainingFlags(cmd, allCoresLoad)
	a.sourceFlags(cmd)
	require(cmd, "data", "out")
	return cmd
}

func (j *trainJob) run(ctx context.Context) error {
	start := time.Now()
	group, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return err
	}
	defer group.Close()
	j.config.Group = group
	leads := group.Rank() == 0
	display := j.display
	j.config.Skipped = func(why error) { display.Printf("warning: skipped %v", why) }
	if !leads {
		j.app = &app{stdout: io.Discard, display: term.New(io.Discard), sources: j.sources}
	}
	defer func() { j.source.Close(); j.testSource.Close() }()
	if err := j.load(ctx); err != nil {
		return err
	}
	if leads { // a folder that cannot be written should not cost a whole run
		unlock, err := atomicfile.TryLock(j.out)
		if err != nil {
			return err
		}
		defer unlock()
	}

	result, summary, err := j.fit(ctx)
	if err == nil && leads {
		err = j.save(ctx)
	}
	if err == nil {
		err = group.Barrier(ctx) // no rank reports success before the model is safe
	}
	if err != nil {
		return err
	}
	result["seconds"], result["ranks"] = time.Since(start).Seconds(), group.Size()
	return j.print(result, "Saved %s after %d steps in %.1f s: %s.", j.out, result["steps"], result["seconds"], summary)
}

func (j *trainJob) load(ctx context.Context) (err error) {
	if isName(j.out) || isName(filepath.Join(j.out, "..")) {
		return fmt.Errorf("%s is in a registry, whose versions never change: train to another folder, and use gaggle models import", j.out)
	}
	if j.init != "" {
		if j.model, err = j.loadInit(); err != nil {
			return err
		}
	}
	if j.source, err = j.open(ctx, j.data, idx.Train); err != nil {
		return err
	}
	change := ""
	if j.model == nil {
		j.model, err = j.source.NewModel(ctx, j.architecture, j.config.Seed)
	} else if j.model, change, err = j.source.Adapt(ctx, j.model, j.architecture.Classes, j.config.Seed); change != "" {
		j.display.Printf("%s", change)
	}
	if err != nil {
		return err
	}
	j.loading.configure(&j.config, j.model.Architecture.Name, j.source.Workers())
	if j.training, err = j.source.For(&j.model.Info); err != nil || j.val == "" {
		return err
	}
	if j.testSource, err = j.open(ctx, j.val, idx.Test); err == nil {
		j.validation, err = j.testSource.For(&j.model.Info)
	}
	return err
}

func (j *trainJob) loadInit() (*models.Model, error) {
	m, err := loadWeights(j.init, j.architecture.Name)
	if err != nil {
		return nil, err
	}
	if want, found := j.architecture.LayerSize, m.Architecture.LayerSize; want != 0 && want != found {
		return nil, fmt.Errorf("%s has a layer size of %d, and --layer-size is %d", j.init, found, want)
	}
	return m, nil
}

// loadWeights reads a model folder, or a state dict of the named architecture.
func loadWeights(path, architecture string) (*models.Model, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return registry.Load(path)
	}
	weights, err := safetensors.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m, err := models.FromWeights(architecture, weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// fit returns the last epoch's figures.
func (j *trainJob) fit(ctx context.Context) (result fields, summary string, err error) {
	sgd, start := j.sgd, time.Now()
	sgd.LR = max(sgd.LR, math.SmallestNonzeroFloat64) // --lr 0 means no change, not the default
	j.config.Optimizer = sgd
	j.config.Progress = func(s train.Status) {
		if j.display.Due() {
			j.display.Progress(fmt.Sprintf("epoch %d", s.Epoch), int64(s.Steps), int64(s.TotalSteps),
				fmt.Sprintf("loss %.4f, %.0f images/s", s.Train.Loss, float64(s.Samples)/time.Since(start).Seconds()))
		}
	}
	defer j.display.Show("")
	trainer, err := train.New(ctx, j.model, j.training, j.config)
	if err != nil {
		return nil, "", err
	}
	defer trainer.Close()
	for !trainer.Done() {
		s, err := trainer.Epoch(ctx)
		if err != nil {
			return nil, "", err
		}
		j.samples = s.Samples
		j.model.Metrics = map[string]float64{"train_loss": s.Train.Loss, "train_accuracy": s.Train.Accuracy, "steps": float64(s.Steps)}
		result = fields{"epoch": s.Epoch, "steps": s.Steps, "samples": s.Samples, "loss": s.Train.Loss, "train_accuracy": s.Train.Accuracy, "accuracy": nil}
		summary = fmt.Sprintf("loss %.4f, training accuracy %.4f", s.Train.Loss, s.Train.Accuracy)
		if j.validation != nil {
			score, err := train.Evaluate(ctx, j.model, j.validation, train.EvalConfig{
				Threads: j.config.Threads, Workers: j.loading.workersOr(j.testSource.Workers()), MaxSkips: j.config.MaxSkips, Group: j.config.Group,
			})
			if err != nil {
				return nil, "", err
			}
			if !score.Finite() {
				return nil, "", fmt.Errorf("%w: the validation loss is %v; try a lower learning rate", train.ErrDiverged, score.Loss)
			}
			j.model.Metrics["accuracy"], result["accuracy"] = score.Accuracy, score.Accuracy
			summary += fmt.Sprintf(", validation accuracy %.4f", score.Accuracy)
		}
		j.display.Printf("epoch %d: %s", s.Epoch, summary)
		if !trainer.Done() { // the last epoch's line is the result, which waits for the save
			if err := j.print(result, ""); err != nil {
				return nil, "", err
			}
		}
	}
	return result, summary, nil
}

func (j *trainJob) save(ctx context.Context) error {
	j.model.Config = fields{
		"epochs": j.config.Epochs, "batch_size": j.config.BatchSize, "seed": j.config.Seed,
		"lr": j.sgd.LR, "momentum": j.sgd.Momentum, "weight_decay": j.sgd.WeightDecay,
	}
	// After part of an epoch, any row may have been trained on, and none is sure to have been.
	rows, seen := j.training.Len(), 0
	if j.samples >= rows {
		seen = rows
	}
	if err := j.source.Record(ctx, j.model, seen, rows); err != nil { // no reason to lose the weights
		j.display.Printf("warning: the model does not record this data as seen: %v", err)
	}
	return j.model.Save(j.out)
}
