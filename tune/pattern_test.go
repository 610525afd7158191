package tune

import (
	"fmt"
	"io"
	"regexp"
	"testing"
)

func TestPatterns(t *testing.T) {
	for printed, want := range map[string]string{
		"acc=0.9 ms=3\nms=4 acc=1e-2":           "[{0.9 map[ms:3]} {0.01 map[ms:4]}] map[]",
		"acc=1\nms=3\nacc=2\nms=4\n":            "[{1 map[ms:3]} {2 map[ms:4]}] map[]",
		"ms=3\nacc=1\nms=4\nacc=2\nms=5\n":      "[{1 map[ms:3]} {2 map[ms:4]}] map[ms:5]",
		"acc=1\nacc=2\nacc=3":                   "[{1 map[]} {2 map[]} {3 map[]}] map[]",
		"acc=n/a acc=\x1b[1m91%\x1b[0m,\r\n":    "[{91 map[]}] map[]",
		"50%\racc=nan\nsrun: acc=1\n{\"m\": 1}": "[{NaN map[]}] map[]",
	} {
		out := newOutput(io.Discard, "m", []Metric{{Name: "ms"}})
		out.patterns = []*regexp.Regexp{regexp.MustCompile(`acc=(\S+)`), regexp.MustCompile(`ms=(\S+)`)}
		_, _ = io.WriteString(out.newStream(false), printed)
		out.end(nil)
		if got := fmt.Sprint(out.pending, out.carried); got != want {
			t.Errorf("%q reported %s, want %s", printed, got, want)
		}
	}
}
