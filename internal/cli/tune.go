package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/internal/recipe"
	"github.com/gaggle-ml/gaggle/internal/retrain"
)

func defaultJob() retrain.Job {
	return retrain.Job{Recipe: recipe.Default(10), Trials: 8}
}

func (a *app) tune() *cobra.Command {
	job, day := defaultJob(), 0
	var spec string
	var scratch, smoke bool
	cmd := &cobra.Command{
		Use:   "tune --data D --model-dir DIR [--day N] [--from-scratch | --from-existing]",
		Short: "Search for the best model on the data to date, and publish it",
		Long: `Search for the best model, stopping poor trials early, and store it as a new version.
It goes live unless it is worse than the live one, on the validation rows that neither was trained on.

One row in five is kept for validation, for good. If the search is interrupted, the same command resumes it.

The search draws --batch-size, --lr and --momentum, with --layer-size for convnet and --weight-decay for a ResNet.
Giving one of those flags fixes that setting, and the other flags of gaggle train apply to every trial.`,
		Example: `  gaggle tune --data sample --model-dir models --day 0 --from-scratch
  gaggle tune --data sample --model-dir models --day 1 --from-existing
  gaggle tune --data photos --model-dir models --model resnet18 --init resnet18.pth --epochs 3`,
		Args: arguments(),
	}
	cmd.RunE = a.action(func(ctx context.Context, _ []string) (err error) {
		if scratch && job.FromExisting {
			return usagef("--from-scratch and --from-existing cannot both be given")
		}
		if cmd.Flags().Changed("day") {
			job.Day = &day
		}
		if smoke {
			job.Trials, job.Epochs = 1, 1
		}
		if err := finishRecipe(cmd, &job.Recipe); err != nil {
			return err
		}
		if job.Init != "" && job.FromExisting {
			return usagef("--init and --from-existing cannot both be given")
		}
		job.Fixed = map[string]bool{}
		for _, name := range []string{"batch_size", "layer_size", "lr", "momentum", "weight_decay"} {
			job.Fixed[name] = cmd.Flags().Changed(name)
		}
		if job.Name, err = tunedName(job); err != nil {
			return err
		}
		if job.FromExisting { // before a download, which would be wasted
			if _, _, err := retrain.LiveModel(job.Registry, job.Name); err != nil {
				return err
			}
		}
		if job.Data, err = a.open(ctx, spec, idx.Train); err != nil {
			return err
		}
		defer job.Data.Close()
		var warned sync.Map // each trial meets the same samples
		job.Notice = func(text string) {
			if _, again := warned.LoadOrStore(text, true); !again {
				a.display.Printf("%s", text)
			}
		}
		result, summary, err := a.retrain(ctx, job)
		if err != nil && ctx.Err() != nil {
			return savedError{errors.New("interrupted: the finished trials are saved, and the same command resumes the search")}
		} else if err != nil {
			return err
		}
		return a.print(result, "%s", summary)
	})
	dataFlag(cmd, &spec, "data", "the data")
	registryFlag(cmd, &job.Registry)
	nameFlag(cmd, &job.Name, convNetName+" for convnet, or else the architecture's")
	recipeFlags(cmd, &job.Recipe, "those of its threads beyond the first")
	for _, name := range []string{"batch-size", "layer-size", "lr", "momentum", "weight-decay"} {
		f := cmd.Flags().Lookup(name)
		f.Usage, f.DefValue = "fix this setting, so that the search does not draw it", ""
	}
	cmd.Flags().Lookup("threads").Usage = "threads for each trial, which never change the result (default 1 for convnet, and else an equal share of the cores)"
	intFlag(cmd, &day, "day", 0, 1<<30, "use only the first (30 + 7 × day)% of the rows, as if they arrived daily (default all rows)")
	cmd.Flags().BoolVar(&scratch, "from-scratch", false, "start from random weights, and train on all rows to date (the default)")
	cmd.Flags().BoolVar(&job.FromExisting, "from-existing", false, "start from the live model, and train on the rows that it has not seen")
	intFlag(cmd, &job.Trials, "trials", 1, 10_000_000, "settings to try")
	intFlag(cmd, &job.Parallel, "parallel", 0, 1<<10, "trials at once (default one a core for convnet, and else 1)")
	cmd.Flags().BoolVar(&smoke, "smoke-test", false, "run one trial of one epoch")
	cmd.Flags().BoolVar(&job.Force, "force", false, "make the winner live even if it is worse")
	pathFlag(cmd, &job.Out, "out", "DIR", "the search's folder (default one under .searches in the registry)")
	addFlag(cmd, &job.Replay, "replay", "float", "the share of the rows seen that --from-existing trains on again (default 0, or for a folder of classes 0.25 or more)", parseShare)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}

// tunedName returns the name that a job publishes under. It may have to look at the first weights, or at the registry.
func tunedName(job retrain.Job) (string, error) {
	architecture := job.Architecture.Name
	if names, _ := job.Registry.Names(); job.Name == "" && architecture == "" && job.FromExisting && len(names) == 1 {
		return names[0], nil
	}
	if job.Name == "" && architecture == "" && job.Init != "" {
		m, err := job.LoadInit()
		if err != nil {
			return "", err
		}
		architecture = m.Architecture.Name
	}
	return nameFor(job.Name, architecture), nil
}

func parseShare(text string) (*float64, error) {
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || !(x >= 0 && x <= 1) {
		return nil, errors.New("expected a number from 0 to 1")
	}
	return &x, nil
}

// retrain runs a day's job with a table of its trials, and returns its result as fields and in words.
func (a *app) retrain(ctx context.Context, job retrain.Job) (fields, string, error) {
	table := newTrialTable(a.display, job.Trials)
	job.Observe = table.observe
	plan, err := job.Plan(ctx)
	if err != nil {
		return nil, "", err
	}
	result := fields{"name": job.Name, "samples": plan.Samples}
	if plan.Seen > job.Data.Len() {
		a.display.Printf("warning: version %d has seen %d rows of this data, which now has only %d. Rows are known by number, so new ones must be appended.",
			plan.Live, plan.Seen, job.Data.Len())
	}
	if len(plan.Train) == 0 {
		maps.Copy(result, fields{"accuracy": metric(&plan.Start.Info, "accuracy"), "config": plan.Start.Config, "epochs": 0, "version": plan.Live, "promoted": false})
		return result, fmt.Sprintf("There are no new samples to train on: version %d of %s stays live.", plan.Live, job.Name), nil
	}

	if plan.Start == nil {
		a.display.Printf("Searching from %s, with %d training and %d validation rows.", cmp.Or(job.Init, "scratch"), len(plan.Train), len(plan.Validation))
	} else {
		a.display.Printf("Continuing from version %d, with %d new training rows, %d replayed and %d for validation.",
			plan.Live, len(plan.Train)-plan.Replayed, plan.Replayed, len(plan.Validation))
		result["replayed"] = plan.Replayed
	}
	if plan.Change != "" {
		a.display.Printf("%s", plan.Change)
	}
	r, err := plan.Run(ctx)
	table.close()
	if err != nil {
		return nil, "", err
	}
	a.display.Printf("Best: trial %d, epoch %d (%s)", r.Winner.Trial, r.Winner.BestStep, settingsText(r.Winner.Config))
	maps.Copy(result, fields{"accuracy": r.Winner.Score, "config": r.Winner.Config, "epochs": r.Epochs, "version": r.Version, "promoted": r.Promoted})
	if r.Previous != 0 && r.NotCompared == nil {
		result["comparison"] = fields{"samples": r.Compared, "accuracy": r.Score, "previous_version": r.Previous, "previous_accuracy": r.PreviousScore}
	}
	summary := outcomeText(job, r)
	if a.json && !r.Promoted {
		a.display.Printf("%s", summary)
	}
	return result, summary, nil
}

func outcomeText(job retrain.Job, r retrain.Result) string {
	name := job.Name
	text := fmt.Sprintf("Version %d of %s is live", r.Version, name)
	if !r.Promoted {
		text = fmt.Sprintf("Version %d of %s is stored but not promoted", r.Version, name)
	}
	switch {
	case r.NotCompared != nil:
		text += fmt.Sprintf(": accuracy %.4f, not compared with the previous live version: %v.", r.Winner.Score, r.NotCompared)
	case r.Previous != 0:
		text += fmt.Sprintf(": accuracy %.4f to version %d's %.4f, on %d rows.", r.Score, r.Previous, r.PreviousScore, r.Compared)
	default:
		text += fmt.Sprintf(": accuracy %.4f.", r.Winner.Score)
	}
	if !r.Promoted {
		text += fmt.Sprintf(" To make it live anyway: gaggle models promote %d --name %s --model-dir %s", r.Version, name, shellWord(job.Registry.Dir))
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

// shellWord quotes text, so that a command which holds it can be pasted.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func settingsText(config map[string]any) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(config)) {
		parts = append(parts, name+"="+valueText(config[name]))
	}
	return strings.Join(parts, " ")
}

func valueText(v any) string {
	if x, ok := v.(float64); ok && x != float64(int64(x)) {
		return fmt.Sprintf("%.3g", x)
	}
	return fmt.Sprint(v)
}
