package train

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

const (
	checkpointsDir    = "checkpoints"
	checkpointPattern = "step-%012d.safetensors"
	keptCheckpoints   = 2
	bestDir           = "best"
)

// A folder is rank 0's hold on the folder of a run.
type folder struct {
	dir      string
	settings settings
	unlock   []func()
	metrics  *metrics
	saved    time.Time
}

// openFolder takes a run's folder, and returns its newest whole checkpoint, parsed and as a file, if it has one.
func openFolder(dir string, s settings, notice func(string)) (f *folder, c *checkpoint, file []byte, err error) {
	f = &folder{dir: dir, settings: s, saved: time.Now()}
	for _, sub := range []string{"", checkpointsDir} { // which also clears what a kill left in each
		unlock, err := atomicfile.TryLock(filepath.Join(dir, sub))
		if err != nil {
			return f, nil, nil, err
		}
		f.unlock = append(f.unlock, unlock)
	}
	if c, file, err = f.newest(notice); err != nil {
		return f, nil, nil, err
	}
	if c == nil {
		f.metrics, err = openMetrics(dir, 0, 0)
		return f, nil, nil, err
	}
	notice(fmt.Sprintf("Resuming %s after step %d, in epoch %d.", dir, c.Position.Steps, c.Position.Epoch))
	f.metrics, err = openMetrics(dir, c.Metrics, c.Position.Steps)
	return f, c, file, err
}

// checkpoints returns their paths, newest first.
func (f *folder) checkpoints() (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(f.dir, checkpointsDir))
	for _, e := range slices.Backward(entries) {
		var step int
		if _, err := fmt.Sscanf(e.Name(), checkpointPattern, &step); err == nil && e.Name() == fmt.Sprintf(checkpointPattern, step) {
			paths = append(paths, filepath.Join(f.dir, checkpointsDir, e.Name()))
		}
	}
	return paths, err
}

func (f *folder) newest(notice func(string)) (*checkpoint, []byte, error) {
	paths, err := f.checkpoints()
	if err != nil || len(paths) == 0 {
		return nil, nil, err
	}
	afresh := fmt.Sprintf("to start afresh, use another folder or remove %s", filepath.Join(f.dir, checkpointsDir))
	var damage []error
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrPermission) {
			return nil, nil, err
		}
		c, parseErr := parseCheckpoint(file)
		if err = cmp.Or(err, parseErr); errors.Is(err, jsonfile.ErrNewer) {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		} else if err != nil {
			damage = append(damage, fmt.Errorf("the checkpoint %s is damaged: %w", path, err))
			continue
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

// changes names the first weights only if nothing that they follow from has changed.
func (f *folder) changes(stored settings) string {
	stored = withValueSchedule(stored, f.settings)
	rest := settings{}
	maps.Copy(rest, stored)
	rest["init"] = f.settings["init"]
	return cmp.Or(f.settings.differences(rest, "there", "now"), f.settings.differences(stored, "there", "now"))
}

// due reports whether so long has passed since the last checkpoint. It never has without a folder.
func (f *folder) due(interval time.Duration) bool { return f != nil && time.Since(f.saved) >= interval }

// save writes a checkpoint, and only then removes the oldest.
func (f *folder) save(c *checkpoint) (err error) {
	c.Settings = f.settings
	if c.Metrics, err = f.metrics.sync(); err != nil {
		return err
	}
	all, err := c.tensors()
	if err != nil {
		return err
	}
	path := filepath.Join(f.dir, checkpointsDir, fmt.Sprintf(checkpointPattern, c.Position.Steps))
	if err := atomicfile.Write(path, func(w io.Writer) error { return safetensors.Write(w, all) }); err != nil {
		return fmt.Errorf("cannot save a checkpoint: %w", err)
	}
	f.saved = time.Now()
	paths, err := f.checkpoints()
	for _, old := range paths[min(len(paths), keptCheckpoints):] {
		err = cmp.Or(err, os.Remove(old))
	}
	return err
}

func (f *folder) close() {
	if f == nil {
		return
	}
	f.metrics.close()
	for _, unlock := range f.unlock {
		unlock()
	}
	f.metrics, f.unlock = nil, nil
}

// saveEpoch writes the model, and the epoch's metrics.
func (t *Trainer) saveEpoch(best bool) error {
	if best {
		dir := filepath.Join(t.config.Dir, bestDir)
		unlock, err := atomicfile.TryLock(dir)
		if err != nil {
			return err
		}
		defer unlock()
		if err := t.saveModel(dir); err != nil {
			return err
		}
	}
	if err := t.saveModel(t.config.Dir); err != nil {
		return err
	}
	return t.logEpoch()
}

func (t *Trainer) saveModel(dir string) error {
	s, m := t.at.Status, t.model
	m.Metrics = map[string]float64{"train_loss": s.Train.Loss, "train_accuracy": s.Train.Accuracy, "steps": float64(s.Steps), "epochs": float64(s.Epoch)}
	if v := s.Validation; v.Samples > 0 {
		m.Metrics["loss"], m.Metrics["accuracy"], m.Metrics["top5"] = v.Loss, v.Accuracy, v.Top5
	}
	if t.config.Describe != nil {
		t.config.Describe(&m.Info, s)
	}
	return m.Save(dir)
}
