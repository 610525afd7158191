package cli

// This file has the metrics of gaggle tune, and what its result says of them: the front, and the settings' importance.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/tune"
)

// metricFlags adds --metric, --mode and --pattern, which may be repeated.
func (t *tuneCommand) metricFlags() {
	flags := t.cmd.Flags()
	flags.StringArrayVar(&t.metrics, "metric", nil,
		"the `NAME` of the score in the command's reports; repeat it, and --mode, to seek the best trade-offs")
	flags.Func("mode", "the `NAME` of the goal, the greatest score or the least: max, min", func(text string) error {
		mode := strings.ToLower(text)
		if mode != "max" && mode != "min" {
			return errors.New("expected max, min")
		}
		t.modes = append(t.modes, mode)
		return nil
	})
	completeWith(t.cmd, "mode", []string{"max", "min"})
	flags.Func("pattern", "a `REGEX` whose first group is the metric, in a line of standard output or error; "+
		"one for each --metric (default a line of JSON)", t.addPattern)
}

func (t *tuneCommand) addPattern(text string) error {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return err
	}
	if pattern.NumSubexp() == 0 {
		return errors.New(`expected a group in parentheses for the value, as in acc=(\S+)`)
	}
	t.command.Patterns = append(t.command.Patterns, pattern)
	return nil
}

// withPatternAdvice adds to the error of a command that gave no report how to read one that it does give.
func (t *tuneCommand) withPatternAdvice(err error) error {
	switch {
	case !errors.Is(err, tune.ErrNoReport):
		return err
	case len(t.command.Patterns) > 0:
		return fmt.Errorf("%w; the same --out takes another --pattern REGEX", err)
	}
	example := shellQuote(usualPattern(t.study.Metric))
	return fmt.Errorf("%w; --pattern REGEX reads any other line, as in --pattern %s", err, example)
}

// usualPattern matches a metric as scripts usually print it: after = or :, also in a Python dict.
func usualPattern(metric string) string { return regexp.QuoteMeta(metric) + `\W?[=:] *([-+.\w]+)` }

// pairMetrics gives t.study the metrics, each with the mode that was given in the same place.
func (t *tuneCommand) pairMetrics() error {
	patterns := len(t.command.Patterns)
	switch {
	case patterns > 0 && !t.hasCommand():
		return usagef("--pattern needs a command")
	case patterns > 0 && patterns != len(t.metrics):
		return usagef("each --metric needs a --pattern of its own, found %d and %d", len(t.metrics), patterns)
	case max(len(t.metrics), len(t.modes)) > 1 && len(t.metrics) != len(t.modes):
		return usagef("each --metric needs a --mode of its own, found %d and %d", len(t.metrics), len(t.modes))
	case len(t.metrics) > 1 && !t.hasCommand():
		return usagef("only a search of a command takes more than one --metric")
	}
	t.study.Minimize = len(t.modes) > 0 && t.modes[0] == "min"
	for i, name := range t.metrics {
		switch {
		case slices.Contains(t.metrics[:i], name):
			return usagef("--metric %s is given twice", name)
		case i == 0:
			t.study.Metric = name
		default:
			t.study.Others = append(t.study.Others, tune.Metric{Name: name, Minimize: t.modes[i] == "min"})
		}
	}
	return nil
}

// scoresOf returns a trial's value of each metric.
func (t *tuneCommand) scoresOf(trial tune.Status) map[string]float64 {
	scores := map[string]float64{t.study.Metric: trial.Score}
	for _, m := range t.study.Others {
		scores[m.Name] = trial.Numbers[m.Name]
	}
	return scores
}

// frontFields returns the front, for a result in JSON.
func (t *tuneCommand) frontFields(front []tune.Status) []fields {
	list := []fields{}
	for _, trial := range front {
		list = append(list, fields{"trial": trial.Trial, "config": trial.Config, "scores": t.scoresOf(trial)})
	}
	return list
}

// printTradeOffs prints the front, if there are several metrics, and the settings that mattered, if any did.
func (t *tuneCommand) printTradeOffs(result tune.Result[fields]) error {
	var lines []string
	if len(t.study.Others) > 0 {
		lines = append(lines, "Front:    "+count(len(result.Front), "trial")+" that no other beats in every metric")
		for _, trial := range result.Front {
			var parts []string
			scores := t.scoresOf(trial)
			for _, name := range t.metrics {
				parts = append(parts, name+" "+metricText(scores[name]))
			}
			line := fmt.Sprintf("trial %d: %s (%s)", trial.Trial, strings.Join(parts, ", "), settingsText(trial.Config))
			lines = append(lines, "  "+term.Plain(line))
		}
	}
	if text := importanceText(tune.Importance(result.Trials)); text != "" && len(t.settingNames) > 1 {
		lines = append(lines, "Importance: "+term.Plain(text))
	}
	for _, line := range lines {
		if err := t.print(nil, "%s", line); err != nil {
			return err
		}
	}
	return nil
}

// importanceText lists the settings that have at least a hundredth of the importance, the greatest first.
func importanceText(shares map[string]float64) string {
	names := slices.Sorted(maps.Keys(shares))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(shares[b], shares[a]) })
	var parts []string
	for _, name := range names {
		if shares[name] >= 0.01 {
			parts = append(parts, fmt.Sprintf("%s %.0f%%", name, 100*shares[name]))
		}
	}
	return strings.Join(parts, ", ")
}
