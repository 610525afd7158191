package train

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	checkpointsDir    = "checkpoints"
	checkpointPattern = "step-%012d.safetensors"
	keptCheckpoints   = 2
	bestDir           = "best"
)

// A runFolder is the folder of a run, which rank 0 keeps locked while it trains.
type runFolder struct {
	dir      string
	settings settings // that its checkpoints must have
	unlock   []func()
	metrics  *metrics
	saved    time.Time // when the last checkpoint was written, or else the run began

	committed bool // it has a checkpoint that is not provisional
}

// open locks the folder, and returns its newest whole checkpoint, parsed and as a file, if it has one.
// Call close even if it fails.
func (f *runFolder) open(notice func(string)) (*checkpoint, []byte, error) {
	for _, dir := range []string{f.dir, filepath.Join(f.dir, checkpointsDir)} {
		unlock, err := atomicfile.TryLock(dir) // which also clears the partial files that a kill left there
		if err != nil {
			return nil, nil, err
		}
		f.unlock = append(f.unlock, unlock)
	}
	c, file, err := f.newest(notice)
	if err != nil {
		return nil, nil, err
	}
	if c == nil {
		f.metrics, err = openMetrics(f.dir, 0, 0)
		return nil, nil, err
	}
	f.committed = !c.Provisional
	notice(fmt.Sprintf("Resuming %s after step %d, in epoch %d.", f.dir, c.Position.Steps, c.Position.Epoch))
	f.metrics, err = openMetrics(f.dir, c.Metrics, c.Position.Steps)
	return c, file, err
}

// checkpoints returns their paths, newest first.
func (f *runFolder) checkpoints() ([]string, error) {
	dir := filepath.Join(f.dir, checkpointsDir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range slices.Backward(entries) {
		var step int
		_, err := fmt.Sscanf(e.Name(), checkpointPattern, &step)
		if err == nil && e.Name() == fmt.Sprintf(checkpointPattern, step) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, nil
}

// newest returns the newest checkpoint that is whole, or nil if the folder has none at all.
// It fails if all are damaged, or if they are of another run.
func (f *runFolder) newest(notice func(string)) (*checkpoint, []byte, error) {
	paths, err := f.checkpoints()
	if err != nil || len(paths) == 0 {
		return nil, nil, err
	}
	afresh := fmt.Sprintf("to start afresh, use another folder or remove %s", filepath.Join(f.dir, checkpointsDir))
	var damage []error // of the first paths
	for _, path := range paths {
		c, file, err := readCheckpoint(path)
		switch {
		case errors.Is(err, fs.ErrPermission):
			return nil, nil, err
		case errors.Is(err, jsonfile.ErrNewer):
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		case err != nil:
			damage = append(damage, fmt.Errorf("the checkpoint %s is damaged: %w", path, err))
			continue
		}
		if c.Provisional && len(damage) == 0 && c.Settings["data"] != f.settings["data"] {
			notice(fmt.Sprintf("Starting afresh, since the data has changed after a damaged sample ended %s.", f.dir))
			return nil, nil, f.keepNewest(0)
		}
		if found := f.changes(c.Settings); found != "" {
			return nil, nil, fmt.Errorf("%s holds another run: %s; %s", f.dir, found, afresh)
		}
		for i, why := range damage { // set aside, or it would outrank the checkpoints that are to come
			notice(fmt.Sprintf("warning: %v; falling back to the one before", why))
			if err := atomicfile.Rename(paths[i], paths[i]+".damaged"); err != nil {
				return nil, nil, err
			}
		}
		return c, file, nil
	}
	return nil, nil, fmt.Errorf("%w, and no earlier one is whole; %s", damage[0], afresh)
}

func readCheckpoint(path string) (*checkpoint, []byte, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	c, err := parseCheckpoint(file)
	return c, file, err
}

// changes says how a checkpoint's settings differ from this run's, or returns "".
// The first weights follow from the seed and the architecture, so it names them only if nothing else differs.
func (f *runFolder) changes(stored settings) string {
	stored = withValueSchedule(stored, f.settings)
	stored = withNamedClasses(stored, f.settings)
	butInit := settings{}
	maps.Copy(butInit, stored)
	butInit["init"] = f.settings["init"]
	if found := f.settings.differences(butInit, "there", "now"); found != "" {
		return found
	}
	return f.settings.differences(stored, "there", "now")
}

// due reports whether an interval has passed since the last checkpoint. It is false without a folder.
func (f *runFolder) due(interval time.Duration) bool {
	return f != nil && time.Since(f.saved) >= interval
}

// save writes a checkpoint, and only then removes the oldest.
func (f *runFolder) save(c *checkpoint) error {
	size, err := f.metrics.sync()
	if err != nil {
		return err
	}
	c.Settings = f.settings
	c.Metrics = size
	path := filepath.Join(f.dir, checkpointsDir, fmt.Sprintf(checkpointPattern, c.Position.Steps))
	if err := atomicfile.Write(path, c.write); err != nil {
		return fmt.Errorf("cannot save a checkpoint: %w", err)
	}
	f.saved = time.Now()
	f.committed = !c.Provisional
	return f.keepNewest(keptCheckpoints)
}

// keepNewest removes all but so many checkpoints.
func (f *runFolder) keepNewest(n int) error {
	paths, err := f.checkpoints()
	if err != nil {
		return err
	}
	for _, old := range paths[min(len(paths), n):] {
		if err := os.Remove(old); err != nil {
			return err
		}
	}
	return nil
}

// close unlocks the folder. It may be called again, and on nil.
func (f *runFolder) close() {
	if f == nil {
		return
	}
	f.metrics.close()
	f.metrics = nil
	for _, unlock := range f.unlock {
		unlock()
	}
	f.unlock = nil
}

// saveEpoch writes the model and the epoch's metrics, and a copy of the model if it is the best so far.
func (t *Trainer) saveEpoch(best bool) error {
	if t.head != nil {
		return t.keepHead(best)
	}
	if best {
		if err := t.saveBest(t.at.Status); err != nil {
			return err
		}
	}
	if err := t.saveModel(t.config.Dir, t.at.Status); err != nil {
		return err
	}
	return t.logEpoch()
}

// saveBest writes the model as the best so far.
func (t *Trainer) saveBest(s Status) error {
	dir := filepath.Join(t.config.Dir, bestDir)
	unlock, err := atomicfile.TryLock(dir)
	if err != nil {
		return err
	}
	defer unlock()
	return t.saveModel(dir, s)
}

// saveModel writes the model to a folder, with the metrics of a status.
func (t *Trainer) saveModel(dir string, s Status) error {
	m := t.model
	m.Metrics = map[string]float64{
		"train_loss":     s.Train.Loss,
		"train_accuracy": s.Train.Accuracy,
		"steps":          float64(s.Steps),
		"epochs":         float64(s.Epoch),
	}
	if v := s.Validation; v.Samples > 0 {
		m.Metrics["loss"] = v.Loss
		m.Metrics["accuracy"] = v.Accuracy
		m.Metrics["top5"] = v.Top5
		m.Metrics["balanced_accuracy"] = v.Balanced
	}
	t.dropMeaningless(m.Metrics)
	if t.config.Describe != nil {
		t.config.Describe(&m.Info, s)
	}
	memory.Collect(weightBytes(m.Net))
	return m.Save(dir)
}
