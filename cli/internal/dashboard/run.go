package dashboard

// runSpans bounds the points in each of a run's curves.
const runSpans = 512

// curveNames are the keys in metrics.jsonl that are drawn, in the order of metricsLine.values.
var curveNames = [...]string{"loss", "train_accuracy", "lr", "images_per_s", "val_loss", "accuracy", "top5"}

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

func (l *metricsLine) values() [len(curveNames)]number {
	return [...]number{l.Loss, l.TrainAccuracy, l.LR, l.Speed, l.ValLoss, l.Accuracy, l.Top5}
}

// A run reads metrics.jsonl.
type run struct {
	latest metricsLine
	curves [len(curveNames)]curve
}

func (r *run) add(text []byte) bool {
	var line metricsLine
	if !decode(text, &line) {
		return false
	}
	if !line.Step.finite {
		return true
	}
	r.latest = line
	for i, v := range line.values() {
		if v.finite {
			r.curves[i].add(line.Step.value, v.value, runSpans)
		}
	}
	return true
}

type runView struct {
	Step    number                 `json:"step"`
	Epoch   number                 `json:"epoch"`
	Samples number                 `json:"samples"`
	Curves  map[string][][]float64 `json:"curves"`
	Last    map[string]float64     `json:"last"`
}

func (r *run) view(query) any {
	v := runView{r.latest.Step, r.latest.Epoch, r.latest.Samples, map[string][][]float64{}, map[string]float64{}}
	for i, c := range r.curves {
		if len(c.spans) > 0 {
			v.Curves[curveNames[i]], v.Last[curveNames[i]] = c.points(), c.last
		}
	}
	return v
}
