package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// rowFormat has fixed widths, because a row is printed before the later ones are known.
const rowFormat = "%-72s %9s %9s %8s  %-8s %s\n"

// A report prints each row as it is added, and keeps count for the summary.
type report struct {
	out      io.Writer
	writeErr error // the first
	counts   map[verdict]int
	failed   []string // the names of suites
}

// newReport prints the table's heading.
func newReport(out io.Writer) *report {
	r := &report{out: out, counts: map[verdict]int{}}
	r.printf(rowFormat, "", "Gaggle", "peer", "ratio", "target", "verdict")
	return r
}

func (r *report) add(row row) {
	r.counts[row.verdict]++
	ratio := formatFigure(row.ratio)
	if ratio != "" {
		ratio += "×"
	}
	r.printf(rowFormat, row.what, formatFigure(row.ours), formatFigure(row.peer), ratio, row.target, row.verdict)
}

// suiteFailed records that a suite ended early. The rows that it had added stand.
func (r *report) suiteFailed(name string, err error) {
	r.failed = append(r.failed, name)
	r.printf("%s FAILED: %v\n", name, err)
}

// summarize prints the counts, and returns an error if a suite failed or a target was missed.
func (r *report) summarize() error {
	r.printf("\n%d met, %d missed, %d without a target\n", r.counts[met], r.counts[missed], r.counts[noTarget])

	problems := []error{r.writeErr}
	if len(r.failed) > 0 {
		problems = append(problems, fmt.Errorf("these suites failed: %s", strings.Join(r.failed, ", ")))
	}
	if r.counts[missed] > 0 {
		problems = append(problems, errors.New("a target was missed"))
	}
	return errors.Join(problems...)
}

func (r *report) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(r.out, format, args...); err != nil && r.writeErr == nil {
		r.writeErr = err
	}
}

// formatFigure keeps four significant digits, or the whole part if that is longer.
func formatFigure(x float64) string {
	switch {
	case math.IsNaN(x):
		return ""
	case math.Abs(x) >= 1000:
		return fmt.Sprintf("%.0f", x)
	default:
		return fmt.Sprintf("%.4g", x)
	}
}
