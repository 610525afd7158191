package tune

import (
	"io"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/sheet"
)

// WriteCSV writes a line for each trial, with its settings and then its other numbers. If a column's name is taken,
// a setting's gets "config." before it, and a number's "report.".
// Text that a spreadsheet would take for a formula gets an apostrophe first.
func (r Result[P]) WriteCSV(w io.Writer) error {
	allSettings := map[string]any{}
	allNumbers := map[string]float64{}
	for _, t := range r.Trials {
		maps.Copy(allSettings, t.Config)
		maps.Copy(allNumbers, t.Numbers)
	}
	settings := slices.Sorted(maps.Keys(allSettings))
	numbers := slices.Sorted(maps.Keys(allNumbers))

	header := []string{"trial", "state", "score", "step", "steps"}
	taken := map[string]bool{"reason": true}
	for _, name := range header {
		taken[name] = true
	}
	header = append(header, takeNames(taken, settings, "config.")...)
	header = append(header, takeNames(taken, numbers, "report.")...)

	rows := [][]string{append(header, "reason")}
	for _, t := range r.Trials {
		rows = append(rows, csvRow(t, settings, numbers))
	}
	return sheet.WriteCSV(w, rows)
}

// takeNames returns a column's name for each of the sorted names, and marks those as taken.
// A name that is free stays, and any other gets the prefix until it is.
func takeNames(taken map[string]bool, names []string, prefix string) []string {
	columns := slices.Clone(names)
	for i, name := range names {
		for wanted := false; taken[name] || wanted; {
			name = prefix + name
			_, wanted = slices.BinarySearch(names, name)
		}
		taken[name] = true
		columns[i] = name
	}
	return columns
}

// csvRow returns the cells of a trial, with those of the named settings and numbers.
func csvRow(t Status, settings, numbers []string) []string {
	var score, bestStep string
	if t.BestStep > 0 {
		score = formatValue(t.Score)
		bestStep = formatValue(t.BestStep)
	}
	row := []string{formatValue(t.Trial), string(t.State), score, bestStep, formatValue(t.Steps)}
	for _, name := range settings {
		cell := ""
		if value := t.Config[name]; value != nil {
			cell = formatValue(value)
		}
		row = append(row, cell)
	}
	for _, name := range numbers {
		cell := ""
		if x, ok := t.Numbers[name]; ok {
			cell = formatValue(x) // which is empty if it is not finite
		}
		row = append(row, cell)
	}
	return append(row, t.Reason)
}
