package tune

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

var reports = map[string]string{
	`{"m": 1e-3}`:                                         "[0.001]",
	"\ufeff{\"m\": 1}\r\n  {\"m\": \"2\"}\n":              "[1 2]",
	"50%\r{\"m\": 1}\n":                                   "[1]",
	"\r50% [#  ]\r100% [###]{\"m\": 0.9}\n":               "[0.9]",
	`{bar} 5"{"a": {"b": "}\"{\\"}, "m": 2}` + "\x1b[0m":  "[2]",
	`{"other": {"m": 1}` + "\n" + `{"m": 1} and more`:     "[]",
	`{"m": NaN}` + "\n" + `{"m": null}`:                   "[NaN NaN]",
	`{"note": "NaN \"", "m": -Infinity}`:                  "[-Inf]",
	`m: 1` + "\n" + `{"other": {"m": 1}}` + "\n{\"m\": 1": "[]",
	`{"m":1,"step":0}` + "\n" + `{"m":2,"step":0}` + "\n" + `{"m":3,"step":5}` + "\n" + `{"m":4,"step":1}` + "\n" + `{"m":5}`: "[1 3 5]",
}

func (r report) String() string { return fmt.Sprintf("{%v %v}", r.score, r.numbers) }

// scoresOf writes a job's output in pieces.
func scoresOf(printed []byte, piece int) string {
	out := newOutput(io.Discard, "m", nil)
	stdout := out.newStream(true)
	for part := range slices.Chunk(printed, piece) {
		_, _ = stdout.Write(part)
	}
	out.end(nil)
	var scores []float64
	for r := range out.reports {
		scores = append(scores, r.score)
	}
	return fmt.Sprint(scores)
}

func TestOtherNumbers(t *testing.T) {
	out := newOutput(io.Discard, "m", []Metric{{Name: "ms"}})
	_, _ = io.WriteString(out.newStream(true), `{"ms": "3"}
		{"unrelated": 1}
		{"m": 1, "loss": NaN, "val": {"f1": -0.5}, "id": "7", "ok": true, "list": [1]}
		{"ms": 4}`)
	out.end(nil)
	if got := fmt.Sprint(out.pending, out.carried); got != "[{1 map[loss:NaN ms:3 val.f1:-0.5]}] map[ms:4]" {
		t.Errorf("got %s", got)
	}
}

func TestReports(t *testing.T) {
	for printed, want := range reports {
		if got := scoresOf([]byte(printed), 3); got != want {
			t.Errorf("%q reported %s, want %s", printed, got, want)
		}
	}
	if got := scoresOf([]byte(`{"m": 1, "x": "`+strings.Repeat("x", maxLine)+"\"}\n{\"m\": 2}"), 4000); got != "[2]" {
		t.Errorf("a line that is too long, and another, reported %s", got)
	}
}

func FuzzReport(f *testing.F) {
	for printed := range reports {
		f.Add([]byte(printed))
	}
	f.Fuzz(func(t *testing.T, printed []byte) {
		if whole, split := scoresOf(printed, len(printed)+1), scoresOf(printed, 1); whole != split {
			t.Errorf("it reported %s at once, and %s byte by byte", whole, split)
		}
	})
}
