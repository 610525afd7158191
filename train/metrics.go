package train

import (
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/train/internal/tfevents"
)

// metrics writes the same numbers as JSON Lines, and for TensorBoard.
type metrics struct {
	dir       string
	lines     *os.File
	events    *os.File // made on first use, so that a run with nothing to do leaves none
	firstStep int      // the steps that earlier runs took

	// The rate of images is measured from the last line.
	lastTime    time.Time
	lastSamples int // -1 before this run's first line
}

// openMetrics opens a run's metrics after a step. It drops the lines beyond a size, whose steps will be taken again.
func openMetrics(dir string, size int64, step int) (*metrics, error) {
	f, err := os.OpenFile(filepath.Join(dir, "metrics.jsonl"), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	if err := cutAfter(f, size); err != nil {
		f.Close()
		return nil, err
	}
	return &metrics{dir: dir, lines: f, firstStep: step, lastTime: time.Now(), lastSamples: -1}, nil
}

// cutAfter truncates a file that is longer than size, and seeks to its end.
func cutAfter(f *os.File, size int64) error {
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil || end <= size {
		return err
	}
	if _, err := f.Seek(size, io.SeekStart); err != nil {
		return err
	}
	return f.Truncate(size)
}

// tags gives TensorBoard's name for each key.
var tags = map[string]string{
	"loss":           "train/loss",
	"train_accuracy": "train/accuracy",
	"lr":             "train/lr",
	"images_per_s":   "train/images_per_s",
	"epoch_loss":     "epoch/loss",
	"epoch_accuracy": "epoch/accuracy",
	"val_loss":       "validation/loss",
	"accuracy":       "validation/accuracy",
	"top5":           "validation/top5",

	"balanced_accuracy": "validation/balanced_accuracy",
}

// write appends some values to both files.
func (m *metrics) write(s Status, values map[string]float64) error {
	now := time.Now()
	var events []byte
	if m.events == nil {
		f, err := os.Create(filepath.Join(m.dir, tfevents.FileName(now)))
		if err != nil {
			return err
		}
		m.events = f
		events = tfevents.Begin(nil, now, m.firstStep+1)
	}
	line := map[string]any{
		"step":    s.Steps,
		"epoch":   s.Epoch,
		"samples": s.Samples,
		"time":    now.UTC().Format("2006-01-02T15:04:05.000Z"),
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		line[key] = values[key]
		events = tfevents.Scalar(events, now, s.Steps, tags[key], values[key])
	}
	if _, err := m.events.Write(events); err != nil {
		return err
	}
	return json.NewEncoder(m.lines).Encode(line)
}

// sync makes the lines so far outlast a power cut, and returns their size.
func (m *metrics) sync() (int64, error) {
	if err := m.lines.Sync(); err != nil {
		return 0, err
	}
	return m.lines.Seek(0, io.SeekCurrent)
}

// close closes the files, of which each write has reported its own error. It may be called on nil.
func (m *metrics) close() {
	if m == nil {
		return
	}
	m.lines.Close()
	m.events.Close()
}

// logSteps writes the means of the steps since it last did.
func (t *Trainer) logSteps() error {
	recent := t.at.Recent.score()
	t.at.Recent = tally{}
	if t.folder == nil || recent.Samples == 0 {
		return nil
	}
	rule, err := t.config.Optimizer.Rule(t.at.Steps - 1)
	if err != nil {
		return err
	}
	values := map[string]float64{"loss": recent.Loss, "train_accuracy": recent.Accuracy, "lr": rule.LR}

	m := t.folder.metrics
	// A resumed run's first line has no rate, since the run before may have taken some of its steps.
	if m.lastSamples >= 0 || m.firstStep == 0 {
		samples := t.at.Samples - max(m.lastSamples, 0)
		elapsed := max(time.Since(m.lastTime), time.Nanosecond)
		values["images_per_s"] = float64(samples) / elapsed.Seconds()
	}
	m.lastTime = time.Now()
	m.lastSamples = t.at.Samples
	t.dropMeaningless(values)
	return m.write(t.at.Status, values)
}

// logEpoch writes the means of any steps that are left, and then those of the epoch.
func (t *Trainer) logEpoch() error {
	if err := t.logSteps(); err != nil {
		return err
	}
	s := t.at.Status
	values := map[string]float64{"epoch_loss": s.Train.Loss, "epoch_accuracy": s.Train.Accuracy}
	if v := s.Validation; v.Samples > 0 {
		values["val_loss"] = v.Loss
		values["accuracy"] = v.Accuracy
		values["top5"] = v.Top5
		values["balanced_accuracy"] = v.Balanced
	}
	t.dropMeaningless(values)
	return t.folder.metrics.write(s, values)
}

// dropMeaningless removes the metrics that the task's loss does not have, or that were not measured.
func (t *Trainer) dropMeaningless(values map[string]float64) {
	if !t.config.Balance {
		delete(values, "balanced_accuracy")
	}
	maps.DeleteFunc(values, func(key string, _ float64) bool {
		return key == "top5" && !t.loss.TakesLabels() || strings.HasSuffix(key, "accuracy") && t.loss == nn.MSE
	})
}
