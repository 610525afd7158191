package retrain

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/night"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/tune"
)

// On a cluster, each trial is the same command again, with a flag. It makes the same plan from the shared folder.

// epochDir is where a trial saves an epoch. It learns late that it was stopped, so it keeps each that was its best.
func epochDir(dir string, epoch int) string { return filepath.Join(dir, fmt.Sprint("epoch-", epoch)) }

// searchRemotely runs each trial as a command on the cluster.
func (p *plan) searchRemotely(ctx context.Context, s tune.Study[settings]) (tune.Result[settings], error) {
	command := *p.command.Remote.(*tune.Command)
	command.Args = append(slices.Clone(command.Args), "--"+night.TrialFlag, s.Key)
	best, err := s.RunCommand(ctx, command)
	if err != nil {
		return best, err
	}
	if !isModel(best.Dir) { // it is one if the trial ran locally, before the search was resumed on a cluster
		best.Dir = epochDir(best.Dir, best.BestStep)
	}
	return best, nil
}

func isModel(dir string) bool {
	_, err := models.ReadInfo(dir)
	return err == nil
}

// remoteTrial is one trial of a search on a cluster. It takes its settings from the environment, and prints reports.
func (p *plan) remoteTrial(ctx context.Context) error {
	dir := os.Getenv("GAGGLE_TRIAL_DIR")
	_, dirErr := os.Stat(dir)
	seed, seedErr := strconv.ParseUint(os.Getenv("GAGGLE_TRIAL_SEED"), 10, 64)
	var config settings
	configErr := json.Unmarshal([]byte(os.Getenv("GAGGLE_CONFIG")), &config)
	if dirErr != nil || seedErr != nil || configErr != nil {
		return fmt.Errorf("a trial needs its search's variables, and its folder %q, which all machines must share", dir)
	}
	study, err := p.study(ctx)
	if err != nil {
		return err
	}
	if study.Key != p.command.TrialOf {
		return fmt.Errorf("this machine finds %s, and the search is of %s", study.Key, p.command.TrialOf)
	}

	if err := p.scoreLive(ctx); err != nil {
		return err
	}
	p.Parallel = 1 // the cores that this process sees are its share already
	epoch, best := 0, -1.0
	t := trial{drawn: config, names: config, seed: seed, epochs: firstEpochs(p.Epochs)}
	return p.runTrial(ctx, t, func(m *models.Model, merit float64) error {
		epoch++
		if merit > best {
			if err := p.save(ctx, m, epochDir(dir, epoch)); err != nil {
				return err
			}
			best = merit
		}
		line := map[string]any{"step": epoch, p.metric(): merit, "loss": m.Metrics["loss"]}
		return json.NewEncoder(p.command.Reports).Encode(line)
	})
}
