package report

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/train"
)

// reportOf returns the report of so many predictions of each pair.
func reportOf(names []string, counts map[pair]int) *Report {
	r := &Report{}
	for _, name := range names {
		r.Classes = append(r.Classes, train.ClassScore{Name: name})
	}
	correct := 0
	for p, count := range counts {
		for range count {
			r.Predictions = append(r.Predictions, train.Prediction{Label: p.label, Class: p.class})
		}
		r.Classes[p.label].Samples += count
		r.Classes[p.class].Predicted += count
		if p.label == p.class {
			r.Classes[p.label].Correct = count
			correct += count
		}
	}
	r.Samples = len(r.Predictions)
	r.Accuracy = float64(correct) / float64(max(r.Samples, 1))
	return r
}

func TestTextOfAFewClasses(t *testing.T) {
	names := []string{"crane", "猫", "a\x1b[2Jb", "crane", "unused"}
	r := reportOf(names, map[pair]int{{0, 0}: 30, {0, 3}: 10, {1, 1}: 8, {2, 1}: 2})
	const want = `accuracy 0.7600, top-5 0.0000, loss 0.0000, on 50 samples
95% interval for accuracy 0.6259 to 0.8570, balanced accuracy 0.0000

class      samples  recall  precision
a [2Jb           2  0.0000          -
crane (0)       40  0.7500     1.0000
猫               8  1.0000     0.8000
crane (3)        0       -     0.0000

commonest confusions
  10  crane (0) taken for crane (3)
   2  a [2Jb taken for 猫
`
	if got := r.Text(); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestAnyReportIsShortAndAddsUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, classes := range []int{1, 2, maxShownWhole, maxShownWhole + 1, 300} {
		for _, mistakes := range []int{0, 1, 2 * classes} {
			var names []string
			counts := map[pair]int{}
			for class := range classes {
				names = append(names, fmt.Sprint(strings.Repeat("長い", random.IntN(20)), class))
				counts[pair{class, class}] = random.IntN(40)
			}
			for range mistakes {
				counts[pair{random.IntN(classes), random.IntN(classes)}] += 1 + random.IntN(9)
			}
			checkReport(t, reportOf(names, counts))
		}
	}
	checkReport(t, reportOf([]string{"all skipped"}, nil))
}

func checkReport(t *testing.T, r *Report) {
	Must(json.Marshal(r.Result())) // which refuses a NaN
	lines := strings.Split(r.Text(), "\n")
	for _, line := range lines {
		if ansi.StringWidth(line) > 80 || len(lines) > maxShownWhole+12 {
			t.Fatalf("the text is too large:\n%s", r.Text())
		}
	}

	samples := map[string]int{}
	for _, c := range r.Classes {
		samples[c.Name] = c.Samples
	}
	m := r.matrix(r.names(), r.confusions())
	for _, row := range m.Rows {
		sum := 0
		for _, c := range row.Cells {
			sum += c.Count
		}
		if sum != samples[row.Name] || len(row.Cells) != len(m.Columns) || len(m.Columns) > maxShownWhole {
			t.Fatalf("%s has %d samples, and its row of %d columns is %v", row.Name, samples[row.Name], len(m.Columns), row)
		}
	}
}
