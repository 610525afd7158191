package report

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
)

// The limits that keep the text on a screen of 80 columns.
const (
	textClasses    = 15 // if there are too many to show whole
	textConfusions = 5
	textNameWidth  = 30
)

// Text returns the lines for a terminal.
func (r *Report) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "accuracy %.4f, top-5 %.4f, loss %.4f, on %d samples\n", r.Accuracy, r.Top5, r.Loss, r.Samples)
	interval := r.interval()
	fmt.Fprintf(&b, "95%% interval for accuracy %.4f to %.4f, balanced accuracy %.4f\n",
		interval[0], interval[1], r.Balanced)

	names := r.names()
	for class, name := range names {
		names[class] = shorten(term.Plain(name))
	}
	r.writeClasses(&b, names)
	r.writeConfusions(&b, names)
	return b.String()
}

// shorten cuts the middle out of a long name, since names that begin alike often differ at the end.
func shorten(name string) string {
	const tail = textNameWidth / 3
	width := ansi.StringWidth(name)
	if width <= textNameWidth {
		return name
	}
	return ansi.Truncate(name, textNameWidth-tail, "…") + ansi.TruncateLeft(name, width-tail, "")
}

func (r *Report) writeClasses(b *strings.Builder, names []string) {
	all := r.worstFirst()
	shown := all
	if len(all) > maxShownWhole {
		shown = all[:textClasses]
	}
	width := len("class")
	for _, class := range shown {
		width = max(width, ansi.StringWidth(names[class]))
	}
	line := func(name string, samples any, recall, precision string) {
		padding := strings.Repeat(" ", width-ansi.StringWidth(name))
		fmt.Fprintf(b, "%s%s  %7v  %6s  %9s\n", name, padding, samples, recall, precision)
	}

	b.WriteString("\n")
	line("class", "samples", "recall", "precision")
	for _, class := range shown {
		c := r.Classes[class]
		line(names[class], c.Samples, ratioText(c.Correct, c.Samples), ratioText(c.Correct, c.Predicted))
	}
	if len(shown) < len(all) {
		fmt.Fprintf(b, "These are the worst %d of %d classes; --report and --json have them all.\n", len(shown), len(all))
	}
}

// ratioText returns a ratio, or a dash if it is undefined.
func ratioText(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.4f", float64(part)/float64(whole))
}

func (r *Report) writeConfusions(b *strings.Builder, names []string) {
	shown := first(r.confusions(), textConfusions)
	if len(shown) == 0 {
		return
	}
	b.WriteString("\ncommonest confusions\n")
	width := len(fmt.Sprint(shown[0].count))
	for _, c := range shown {
		fmt.Fprintf(b, "  %*d  %s taken for %s\n", width, c.count, names[c.label], names[c.class])
	}
}
