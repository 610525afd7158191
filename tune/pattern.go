package tune

// This file finds the metrics in a line that is not just JSON: by a pattern, or after a progress bar.

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
)

// checkPatterns checks that the command has no Patterns, or one with a group for each of so many metrics.
func (c Command) checkPatterns(metrics int) error {
	if len(c.Patterns) > 0 && len(c.Patterns) != metrics {
		return fmt.Errorf("expected a pattern for each metric, found %d for %d", len(c.Patterns), metrics)
	}
	for _, p := range c.Patterns {
		if p == nil || p.NumSubexp() == 0 {
			return fmt.Errorf("expected a pattern with a group in parentheses for the value, found %v", p)
		}
	}
	return nil
}

// slurmMessage matches a line that Slurm adds to a job's standard error. A loose pattern could find a number in it.
var slurmMessage = regexp.MustCompile(`^(srun|slurmstepd[^ :]*): `)

// matchPatterns takes the metrics that a line has. Those of one step may be on several lines, in any order,
// so a step is reported once it has them all, or when the first comes again.
func (o *output) matchPatterns(line []byte) {
	if slurmMessage.Match(line) {
		return
	}
	if score, found := findNumber(o.patterns[0], line); found {
		o.queueMatches()
		o.matched = &score
	}
	for i, m := range o.others {
		if x, found := findNumber(o.patterns[i+1], line); found {
			o.carried = overlay(o.carried, map[string]float64{m.Name: x})
		}
	}
	if len(o.carried) == len(o.others) {
		o.queueMatches()
	}
}

// queueMatches reports the step that the patterns have found so far, if it has a score.
func (o *output) queueMatches() {
	if o.matched != nil {
		o.queue(*o.matched, nil)
		o.matched = nil
	}
}

// findNumber returns the first group of the first match in which that is a number, but for any punctuation after it.
func findNumber(pattern *regexp.Regexp, line []byte) (x float64, found bool) {
	for _, match := range pattern.FindAllSubmatch(line, -1) {
		text := bytes.TrimRight(bytes.TrimSpace(match[1]), ".,;%")
		if x, err := strconv.ParseFloat(string(text), 64); err == nil {
			return x, true
		}
	}
	return 0, false
}

// finalObject returns the text from the brace that matches the one which ends a line, or else nil.
// An object that follows a key does not count, since it is part of a larger one.
func finalObject(line []byte) []byte {
	if !bytes.HasSuffix(line, []byte("}")) {
		return nil
	}
	depth, inString := 0, false
	for i := len(line) - 1; i >= 0; i-- {
		switch {
		case line[i] == '"':
			backslashes := i - len(bytes.TrimRight(line[:i], `\`))
			if backslashes%2 == 0 {
				inString = !inString
			}
		case inString:
		case line[i] == '}':
			depth++
		case line[i] == '{' && depth > 1:
			depth--
		case line[i] == '{':
			if bytes.HasSuffix(bytes.TrimSpace(line[:i]), []byte(`":`)) {
				return nil
			}
			return line[i:]
		}
	}
	return nil
}

// terminalCode matches a sequence that colours text or moves the cursor.
var terminalCode = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)
