package train

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/train/internal/tfevents"
)

// metrics writes the same numbers as JSON Lines, and for TensorBoard.
type metrics struct {
	dir           string
	lines, events *os.File // the second is made on first use, so that a run with nothing to do leaves none
	step          int      // at which this run began

	since   time.Time // of the last line
	samples int       // by then
}

// openMetrics drops the lines beyond a size, whose steps will be taken again.
func openMetrics(dir string, size int64, step int) (*metrics, error) {
	f, err := os.OpenFile(filepath.Join(dir, "metrics.jsonl"), os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err == nil && end > size {
		_, err = f.Seek(size, io.SeekStart)
		err = cmp.Or(err, f.Truncate(size))
	}
	return &metrics{dir: dir, lines: f, step: step, since: time.Now(), samples: -1}, err
}

// tags gives TensorBoard's name for each key.
var tags = map[string]string{
	"loss": "train/loss", "train_accuracy": "train/accuracy", "lr": "train/lr", "images_per_s": "train/images_per_s",
	"epoch_loss": "epoch/loss", "epoch_accuracy": "epoch/accuracy",
	"val_loss": "validation/loss", "accuracy": "validation/accuracy", "top5": "validation/top5",
}

func (m *metrics) write(s Status, values map[string]float64) (err error) {
	now, line := time.Now(), map[string]any{"step": s.Steps, "epoch": s.Epoch, "samples": s.Samples}
	var events []byte
	if m.events == nil {
		if m.events, err = os.Create(filepath.Join(m.dir, tfevents.FileName(now))); err != nil {
			return err
		}
		events = tfevents.Begin(nil, now, m.step+1)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		line[key], events = values[key], tfevents.Scalar(events, now, s.Steps, tags[key], values[key])
	}
	line["time"] = now.UTC().Format("2006-01-02T15:04:05.000Z")
	_, err = m.events.Write(events)
	return cmp.Or(err, json.NewEncoder(m.lines).Encode(line))
}

// sync makes the lines so far outlast a power cut, and returns their size.
func (m *metrics) sync() (int64, error) {
	size, err := m.lines.Seek(0, io.SeekCurrent)
	return size, cmp.Or(err, m.lines.Sync())
}

func (m *metrics) close() {
	if m != nil { // each write has reported its own error
		_, _ = m.lines.Close(), m.events.Close()
	}
}

// logSteps writes the means since it last did.
func (t *Trainer) logSteps() error {
	recent := t.at.Recent.score()
	if t.at.Recent = (tally{}); t.folder == nil || recent.Samples == 0 {
		return nil
	}
	m := t.folder.metrics
	rule, err := t.config.Optimizer.Rule(t.at.Steps - 1)
	values := map[string]float64{"loss": recent.Loss, "train_accuracy": recent.Accuracy, "lr": rule.LR}
	if m.samples >= 0 || m.step == 0 { // a resumed run's first steps may have been taken by the one before
		values["images_per_s"] = float64(t.at.Samples-max(m.samples, 0)) / max(time.Since(m.since), 1).Seconds()
	}
	m.since, m.samples = time.Now(), t.at.Samples
	return cmp.Or(err, m.write(t.at.Status, values))
}

func (t *Trainer) logEpoch() error {
	s := t.at.Status
	values := map[string]float64{"epoch_loss": s.Train.Loss, "epoch_accuracy": s.Train.Accuracy}
	if v := s.Validation; v.Samples > 0 {
		values["val_loss"], values["accuracy"], values["top5"] = v.Loss, v.Accuracy, v.Top5
	}
	if err := t.logSteps(); err != nil {
		return err
	}
	return t.folder.metrics.write(s, values)
}
