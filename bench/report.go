package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// A row is one line of the report.
type row struct {
	what, ours, peer, ratio, target string
	met                             bool
}

func median(x []float64) float64 {
	sorted := slices.Sorted(slices.Values(x))
	return (sorted[(len(x)-1)/2] + sorted[len(x)/2]) / 2
}

// speedUp adds a row whose target is how many times faster Gaggle must be.
func (b *bench) speedUp(what, ours, peer string, ratio, target float64) {
	b.rows = append(b.rows, row{what, ours, peer, fmt.Sprintf("%.3g×", ratio), fmt.Sprintf("≥ %v×", target), ratio >= target})
}

// below adds a row whose target is a bound.
func (b *bench) below(what string, x, bound float64) {
	b.rows = append(b.rows, row{what, fmt.Sprintf("%.4g", x), "", "", fmt.Sprint("< ", bound), x < bound})
}

func (b *bench) report() error {
	var text strings.Builder
	var missed error
	text.WriteString("\tGaggle\tpeer\tratio\ttarget\t\n")
	for _, r := range b.rows {
		verdict := "met"
		if !r.met {
			verdict, missed = "MISSED", errors.New("a target was missed")
		}
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\t%s\t%s\n", r.what, r.ours, r.peer, r.ratio, r.target, verdict)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, err := fmt.Fprint(w, text.String())
	return errors.Join(err, w.Flush(), missed)
}
