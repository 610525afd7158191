package cli

// This file says what became of a night's winner.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/retrain"
)

// outcomeFields returns the result of a search.
func outcomeFields(job *job, r retrain.Result) fields {
	epochs := 0
	for _, t := range r.Trials {
		epochs += t.Steps
	}
	result := fields{
		"name":     job.config.Name,
		"samples":  r.Samples,
		"accuracy": r.Winner.Score,
		"config":   r.Winner.Config,
		"epochs":   epochs,
		"version":  r.Version,
		"promoted": r.Promoted,
		"reasons":  append([]string{}, r.Reasons()...), // [] in JSON, and not null
	}
	if r.Quantized != nil {
		maps.Copy(result, quantizedFields(*r.Quantized))
	}
	if r.Balanced {
		result["accuracy"], result["balanced_accuracy"] = r.Figures.Accuracy, r.Figures.BalancedAccuracy
	}
	if job.fromExisting {
		result["replayed"] = r.Replayed
	}
	if r.Overridden != nil {
		result["overridden"] = r.Overridden
	}
	if f := r.Figures; f.Previous != nil {
		result["comparison"] = fields{
			"samples":                    f.Samples,
			"accuracy":                   f.Accuracy,
			"balanced_accuracy":          f.BalancedAccuracy,
			"previous_version":           r.Previous,
			"previous_accuracy":          f.Previous.Accuracy,
			"previous_balanced_accuracy": f.Previous.BalancedAccuracy,
		}
	}
	return result
}

// outcomeText says whether a search's winner went live, how it compared with the version that was, and what was held
// against it.
func outcomeText(c retrain.Config, r retrain.Result) string {
	var text string
	if r.Quantized != nil {
		text = quantizedText(*r.Quantized) + "\n"
	}
	holds, _ := c.Registry.Holds(c.Name) // if that fails, it is among the reasons
	state := "live"
	switch {
	case slices.Contains(holds.RolledBack, r.Version):
		state = "the winner again, and is not promoted"
	case !r.Promoted:
		state = "stored but not promoted"
	}
	text += fmt.Sprintf("Version %d of %s is %s", r.Version, c.Name, state)
	if r.Quantized == nil || r.Figures.Samples > 0 { // or the gate had no rows
		text += ": " + totalText(c, r)
	}
	text += "."

	if r.Overridden != nil {
		text += "\nWithout --force it would have been refused:" + reasonsText(r.Overridden)
	}
	if r.Promoted {
		return text
	}
	text += reasonsText(r.Reasons())
	if stored, _ := c.Registry.Versions(c.Name); slices.Contains(stored, r.Version) {
		text += fmt.Sprintf("\nTo make it live anyway: gaggle models promote %d --name %s --model-dir %s",
			r.Version, c.Name, shellQuote(c.Registry.Dir))
	}
	return text
}

// totalText gives the winner's total, beside that of any version that it faced.
func totalText(c retrain.Config, r retrain.Result) string {
	metric, score := "accuracy", r.Figures.Accuracy
	if r.Balanced {
		metric, score = "balanced accuracy", r.Figures.BalancedAccuracy
	}
	rows := fmt.Sprintf("%d rows", r.Figures.Samples)
	if c.Validation != nil {
		rows += fmt.Sprintf(" of %v", c.Validation)
	}
	switch {
	case r.NotCompared != nil && r.Quantized != nil:
		return fmt.Sprintf("%s %.4f, on %s", metric, score, rows)
	case r.NotCompared != nil:
		return fmt.Sprintf("%s %.4f, not compared with the previous live version: %v", metric, r.Winner.Score, r.NotCompared)
	case r.Previous != 0:
		return fmt.Sprintf("%s %.4f to version %d's %.4f, on %s", metric, r.Score, r.Previous, r.PreviousScore, rows)
	case c.Validation != nil || r.Quantized != nil:
		return fmt.Sprintf("%s %.4f, on %s", metric, score, rows)
	}
	return fmt.Sprintf("%s %.4f", metric, r.Winner.Score)
}

// reasonsText lists reasons, each on a new line.
func reasonsText(reasons []string) string {
	var text strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&text, "\n  - %s", term.Plain(reason))
	}
	return text.String()
}
