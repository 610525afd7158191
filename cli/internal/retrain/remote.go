package retrain

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// On a cluster, each trial is the same command again, with TrialFlag. It makes the same plan from the shared folder.

// TrialFlag gives a trial the key of its search.
const TrialFlag = "trial-of"

// epochDir is where a trial saves an epoch. It learns late that it was stopped, so it keeps each that was its best.
func epochDir(dir string, epoch int) string { return filepath.Join(dir, fmt.Sprint("epoch-", epoch)) }

// searchRemotely runs each trial as a command on the cluster.
func (p *Plan) searchRemotely(ctx context.Context, s tune.Study[settings]) (tune.Result[settings], error) {
	command := *p.Remote
	command.Args = append(slices.Clone(command.Args), "--"+TrialFlag, s.Key)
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

// RunTrial is one trial of a search on a cluster. It takes its settings from the environment, and prints its reports.
func (p *Plan) RunTrial(ctx context.Context, key string, reports io.Writer) error {
	dir := os.Getenv("GAGGLE_TRIAL_DIR")
	_, dirErr := os.Stat(dir)
	seed, seedErr := strconv.ParseUint(os.Getenv("GAGGLE_TRIAL_SEED"), 10, 64)
	var config settings
	configErr := json.Unmarshal([]byte(os.Getenv("GAGGLE_CONFIG")), &config)
	if dirErr != nil || seedErr != nil || configErr != nil {
		return fmt.Errorf("a trial needs its search's variables, and its folder %q, which all machines must share", dir)
	}
	own, err := p.key(ctx)
	if err != nil {
		return err
	}
	if own != key {
		return fmt.Errorf("this machine finds %s, and the search is of %s", own, key)
	}

	p.Study.Parallel = 1 // the cores that this process sees are its share already
	epochs := func(yield func(int) bool) {
		for epoch := 1; epoch <= p.Epochs; epoch++ {
			if !yield(epoch) {
				return
			}
		}
	}
	epoch, best := 0, -1.0
	return p.trial(ctx, config, seed, epochs, func(m *models.Model, score train.Score) error {
		epoch++
		if score.Accuracy > best {
			if err := p.save(ctx, config, m, epochDir(dir, epoch)); err != nil {
				return err
			}
			best = score.Accuracy
		}
		line := map[string]any{"step": epoch, "accuracy": score.Accuracy, "loss": score.Loss}
		return json.NewEncoder(reports).Encode(line)
	})
}
