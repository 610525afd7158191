package retrain

import (
	"context"
	"encoding/json"
	"errors"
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

// epochDir is where a trial saves an epoch. It learns late that it was stopped, so it keeps each that was the best so far.
func epochDir(dir string, epoch int) string { return filepath.Join(dir, fmt.Sprint("epoch-", epoch)) }

func (p *Plan) searchRemotely(ctx context.Context, s tune.Study[settings]) (tune.Result[settings], error) {
	command := *p.Remote
	command.Args = append(slices.Clone(command.Args), "--"+TrialFlag, s.Key)
	best, err := s.RunCommand(ctx, command)
	if dir := epochDir(best.Dir, best.BestStep); err == nil && !isModel(best.Dir) { // as it is if this machine ran the trial
		best.Dir = dir
	}
	return best, err
}

func isModel(dir string) bool {
	_, err := models.ReadInfo(dir)
	return err == nil
}

// RunTrial is one trial of a search on a cluster. It takes its settings from the environment, and prints its reports.
func (p *Plan) RunTrial(ctx context.Context, key string, reports io.Writer) error {
	var config settings
	seed, seedErr := strconv.ParseUint(os.Getenv("GAGGLE_TRIAL_SEED"), 10, 64)
	dir := os.Getenv("GAGGLE_TRIAL_DIR")
	if _, err := os.Stat(dir); errors.Join(err, seedErr, json.Unmarshal([]byte(os.Getenv("GAGGLE_CONFIG")), &config)) != nil {
		return fmt.Errorf("a trial needs its search's variables, and its folder %q, which all machines must share", dir)
	}
	if own, err := p.key(ctx); err != nil {
		return err
	} else if own != key {
		return fmt.Errorf("this machine finds %s, and the search is of %s", own, key)
	}
	p.Study.Parallel = 1 // the cores that this process sees are its share already
	epochs := func(yield func(int) bool) {
		for epoch := 1; epoch <= p.Epochs && yield(epoch); epoch++ {
		}
	}
	epoch, best := 0, -1.0
	return p.trial(ctx, config, seed, epochs, func(m *models.Model, score train.Score) error {
		if epoch++; score.Accuracy > best {
			if err := p.save(ctx, config, m, epochDir(dir, epoch)); err != nil {
				return err
			}
			best = score.Accuracy
		}
		return json.NewEncoder(reports).Encode(map[string]any{"step": epoch, "accuracy": score.Accuracy, "loss": score.Loss})
	})
}
