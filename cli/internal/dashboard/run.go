package dashboard

import (
	"fmt"
	"path/filepath"
	"strings"
)

// maxRunPoints bounds the points in each of a run's curves.
const maxRunPoints = 512

// curveNames are the keys in metrics.jsonl that are drawn, in the order of metricsLine.values.
var curveNames = [...]string{"loss", "train_accuracy", "lr", "images_per_s", "val_loss", "accuracy", "top5"}

// A metricsLine is a line of metrics.jsonl. Any of its keys may be missing.
type metricsLine struct {
	Step          number `json:"step"`
	Epoch         number `json:"epoch"`
	Samples       number `json:"samples"`
	Loss          number `json:"loss"`
	TrainAccuracy number `json:"train_accuracy"`
	LR            number `json:"lr"`
	Speed         number `json:"images_per_s"`
	ValLoss       number `json:"val_loss"`
	Accuracy      number `json:"accuracy"`
	Top5          number `json:"top5"`
	EpochLoss     number `json:"epoch_loss"`
	EpochAccuracy number `json:"epoch_accuracy"`
}

// values returns the numbers that are drawn, in the order of curveNames.
func (l *metricsLine) values() [len(curveNames)]number {
	return [...]number{l.Loss, l.TrainAccuracy, l.LR, l.Speed, l.ValLoss, l.Accuracy, l.Top5}
}

// A run is the summary of a metrics.jsonl.
type run struct {
	latest metricsLine // the last line that had a step
	curves [len(curveNames)]curve
}

func (r *run) add(text []byte) bool {
	var line metricsLine
	if !decodeLine(text, &line) {
		return false
	}
	if !line.Step.finite {
		return true // valid, but with no step it cannot be drawn
	}
	r.latest = line
	for i, v := range line.values() {
		if v.finite {
			r.curves[i].add(line.Step.value, v.value, maxRunPoints)
		}
	}
	return true
}

// A runView is what the page shows of a run. Its maps have an entry for each of curveNames that has a point.
type runView struct {
	Step    number                 `json:"step"`
	Epoch   number                 `json:"epoch"`
	Samples number                 `json:"samples"`
	Curves  map[string][][]float64 `json:"curves"`
	// Last has each curve's last value, which its last bucket may have averaged.
	// At an epoch's end, loss and train_accuracy are those of the whole epoch, as in train's result.
	Last map[string]float64 `json:"last"`

	State    string             `json:"state"`
	Settings map[string]string  `json:"settings"`
	Best     map[string]float64 `json:"best"` // the metrics of the best epoch's model, if there is one
}

func (r *run) view(_ query, f folder) any {
	model, checkpoint := f.model(f.dir), f.checkpoint(f.dir)
	v := runView{
		Step:    r.latest.Step,
		Epoch:   r.latest.Epoch,
		Samples: r.latest.Samples,
		Curves:  map[string][][]float64{},
		Last:    map[string]float64{},

		State:    running,
		Settings: runSettings(model, checkpoint),
		Best:     f.model(filepath.Join(f.dir, "best")).Metrics,
	}
	for i, name := range curveNames {
		if c := &r.curves[i]; len(c.buckets) > 0 {
			v.Curves[name] = c.points()
			v.Last[name] = c.last
		}
	}
	if loss := r.latest.EpochLoss; loss.finite {
		v.Last["loss"] = loss.value
	}
	if accuracy := r.latest.EpochAccuracy; accuracy.finite {
		v.Last["train_accuracy"] = accuracy.value
	}
	if !f.inUse {
		v.State = r.endState(model, checkpoint)
	}
	return v
}

// endState returns the state of a run that no process is writing.
func (r *run) endState(m modelFile, c checkpointRecord) string {
	epochs, planned := m.Config["epochs"].(float64)
	maxSteps, limited := m.Config["max_steps"].(float64)
	var samples int
	_, _ = fmt.Sscan(c.Settings["data"], &samples)
	atLimit := limited && r.latest.Step.value >= maxSteps ||
		c.Position.Scored && c.Position.Offset < samples // only a limit on steps ends an epoch early

	switch {
	case !r.latest.EpochLoss.finite:
		return interrupted
	case atLimit || planned && r.latest.Epoch.value >= epochs:
		return finished
	case planned:
		return interrupted
	}
	return ended // a program of the user's own need not record how long it meant to train
}

// runSettings returns, under the names of their flags, the settings that a run has recorded.
// A checkpoint has most of them, and the model has the rest.
func runSettings(m modelFile, c checkpointRecord) map[string]string {
	settings := map[string]string{}
	for name, text := range c.Settings {
		if name != "order version" {
			settings[name] = text
		}
	}
	for name, value := range m.Config {
		settings[strings.ReplaceAll(name, "_", "-")] = fmt.Sprint(value)
	}
	if name := m.Architecture.Name; name != "" && settings["model"] == "" {
		settings["model"] = name
	}
	return settings
}
