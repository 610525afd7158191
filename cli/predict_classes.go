package cli

// This file has the forms in which gaggle predict gives a classifier's answer.

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
)

// A rankedClass is one of the likeliest classes of an image.
type rankedClass struct {
	Class       int     `json:"class"`
	Label       string  `json:"label"`
	Probability float64 `json:"probability"`
}

// rankClasses returns the top classes, and at least one, from the likeliest down. Of equals, the first wins.
func rankClasses(m *models.Info, outputs []float32, top int) []rankedClass {
	row := m.ClassScores(outputs)
	var ranked []rankedClass
	for _, class := range scores.Top(row, max(top, 1)) {
		ranked = append(ranked, rankedClass{Class: class, Label: m.Label(class), Probability: m.Probability(row, class)})
	}
	return ranked
}

// printClasses prints the likeliest class of a file, and any others below it.
func (c *predictCommand) printClasses(file string, ranked []rankedClass, scores []float32) error {
	best := ranked[0]
	line := fields{
		"file":        file,
		"class":       best.Class,
		"label":       best.Label,
		"probability": best.Probability,
		"scores":      scores,
	}
	if c.top != 0 {
		line["top"] = ranked
	}
	err := c.print(line, "%s: %s, probability %.3f", file, classText(c.model.Labels, best.Class), best.Probability)
	if err != nil {
		return err
	}
	for _, r := range ranked[1:] {
		err := c.print(nil, "  or %s, probability %.3f", classText(c.model.Labels, r.Class), r.Probability)
		if err != nil {
			return err
		}
	}
	return nil
}

// csvHeader names the columns for so many classes.
func csvHeader(top int) []string {
	header := []string{"file", "class", "label", "probability"}
	if top == 0 {
		return header[:1]
	}
	for place := 2; place <= top; place++ {
		for _, column := range header[1:4] {
			header = append(header, fmt.Sprint(column, "_", place))
		}
	}
	return header
}

func csvLine(file string, ranked []rankedClass) []string {
	line := []string{file}
	for _, r := range ranked {
		line = append(line, fmt.Sprint(r.Class), r.Label, fmt.Sprintf("%.6f", r.Probability))
	}
	return line
}
