package dashboard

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
	Last    map[string]float64     `json:"last"` // each curve's last value, which its last bucket may have averaged
}

func (r *run) view(query) any {
	v := runView{
		Step:    r.latest.Step,
		Epoch:   r.latest.Epoch,
		Samples: r.latest.Samples,
		Curves:  map[string][][]float64{},
		Last:    map[string]float64{},
	}
	for i, name := range curveNames {
		if c := &r.curves[i]; len(c.buckets) > 0 {
			v.Curves[name] = c.points()
			v.Last[name] = c.last
		}
	}
	return v
}
