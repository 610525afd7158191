package retrain

import (
	"github.com/gaggle-ml/gaggle/retrain/internal/gate"
	"github.com/gaggle-ml/gaggle/train"
)

// Figures say how a model did at the gate. Each version keeps its own: see [registry.Registry.Verdict].
type Figures struct {
	Samples          int            `json:"samples"`
	Accuracy         float64        `json:"accuracy"`
	BalancedAccuracy float64        `json:"balanced_accuracy"`
	Classes          []ClassFigures `json:"classes"` // those that have samples

	// If the model was compared with a live version, Previous has the figures of that on the same samples, with the
	// classes in the same order.
	Previous        *Figures `json:"previous,omitempty"`
	PreviousVersion int      `json:"previous_version,omitempty"`
}

// ClassFigures say how well a model knows one class.
type ClassFigures struct {
	Name      string  `json:"name"`
	Samples   int     `json:"samples"`
	Recall    float64 `json:"recall"`
	Precision float64 `json:"precision"`
}

// A scorecard counts what the winner and the live model made of some rows.
type scorecard struct {
	classes []gate.Class   // in the winner's order; some may have no rows
	index   map[string]int // of each name
	// The rows of any class that each model took for a class.
	winnerPredicted, livePredicted map[string]int
	// isOld, if not nil, tells which of the rows that are being added the live model has seen.
	isOld func(row int) bool
}

func newScorecard() *scorecard {
	return &scorecard{index: map[string]int{}, winnerPredicted: map[string]int{}, livePredicted: map[string]int{}}
}

// class returns the counts of a class, which it adds if they are missing. They may move at the next call.
func (s *scorecard) class(name string) *gate.Class {
	i, ok := s.index[name]
	if !ok {
		i = len(s.classes)
		s.index[name] = i
		s.classes = append(s.classes, gate.Class{Name: name})
	}
	return &s.classes[i]
}

// add counts the rows that both models scored, of the classes that wanted accepts. With no live model, live is nil.
func (s *scorecard) add(winner, live *train.Report, wanted func(name string) bool) {
	answers := map[int]train.Prediction{} // the live model's, by row
	names := map[int]string{}             // what the winner calls its classes, which may match only by position
	if live != nil {
		for _, answer := range live.Predictions {
			answers[answer.Row] = answer
		}
		for class, c := range live.Classes {
			names[class] = c.Name
		}
		for _, w := range winner.Predictions {
			if l, ok := answers[w.Row]; ok {
				names[l.Label] = winner.Classes[w.Label].Name
			}
		}
	}

	for _, w := range winner.Predictions {
		name := winner.Classes[w.Label].Name
		l, paired := answers[w.Row]
		if !wanted(name) || live != nil && !paired {
			continue
		}
		s.class(name).Add(w.Class == w.Label, paired && l.Class == l.Label)
		if s.isOld != nil && s.isOld(w.Row) {
			s.class(name).AddOld(w.Class == w.Label, l.Class == l.Label)
		}
		if w.Class >= 0 {
			s.winnerPredicted[winner.Classes[w.Class].Name]++
		}
		if paired && l.Class >= 0 {
			s.livePredicted[names[l.Class]]++
		}
	}
}

// scored returns the classes that have rows.
func (s *scorecard) scored() (all []gate.Class) {
	for _, c := range s.classes {
		if c.Rows > 0 {
			all = append(all, c)
		}
	}
	return all
}

// figures returns the winner's and the live model's.
func (s *scorecard) figures() (winner, live *Figures) {
	var winners, lives []train.ClassScore
	for _, c := range s.scored() {
		score := train.ClassScore{Name: c.Name, Samples: c.Rows}
		score.Correct, score.Predicted = c.Winner, s.winnerPredicted[c.Name]
		winners = append(winners, score)
		score.Correct, score.Predicted = c.Live, s.livePredicted[c.Name]
		lives = append(lives, score)
	}
	return figuresOf(winners), figuresOf(lives)
}

// figuresOf sums up classes that all have samples.
func figuresOf(classes []train.ClassScore) *Figures {
	f := &Figures{}
	correct := 0
	for _, c := range classes {
		f.Samples += c.Samples
		correct += c.Correct
		f.BalancedAccuracy += c.Recall()
		f.Classes = append(f.Classes, ClassFigures{c.Name, c.Samples, c.Recall(), c.Precision()})
	}
	f.Accuracy = float64(correct) / float64(max(f.Samples, 1))
	f.BalancedAccuracy /= float64(max(len(classes), 1))
	return f
}
