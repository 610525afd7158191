package gate

import (
	"flag"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var nights = flag.Int("nights", 1000, "how many nights to simulate for each kind of class")

// A world is a kind of class. Both models have the recall, and share is the probability that one draw decides a row
// for both: at 0 their mistakes are independent, and at 1 they are the same.
type world struct {
	rows          int // 0 means that each class has its own, from 3 to 150
	recall, share float64
}

// draw scores two models on a class.
func draw(r *rand.Rand, rows int, live, winner, share float64) pairing {
	var c Class
	for range rows {
		x := r.Float64()
		y := x
		if r.Float64() >= share {
			y = r.Float64()
		}
		c.Add(y < winner, x < live)
	}
	return c.pairing()
}

func heads(r *rand.Rand, tosses int) (count int) {
	for ; tosses > 0; tosses -= 64 {
		count += bits.OnesCount64(r.Uint64() >> max(64-tosses, 0))
	}
	return count
}

// refusals returns the share of some nights on which a class is said to be lost. If falls is set, the first has
// 30 rows and falls from 90% to 30%, and only its refusal counts.
func (w world) refusals(classes, nights int, falls bool) float64 {
	r := rand.New(rand.NewPCG(1, 2))
	pool := make([]pairing, 2000) // drawing all of each night's rows would take minutes
	for i := range pool {
		rows := w.rows
		if rows == 0 {
			rows = int(3 * math.Pow(50, r.Float64()))
		}
		pool[i] = draw(r, rows, w.recall, w.recall, w.share)
	}

	refused := 0
	all := make([]pairing, classes)
	for range nights {
		var worst pairing // if any class is lost, this one is
		greatest := 0.0
		for i := range all {
			all[i] = pool[r.IntN(len(pool))]
			differ := all[i].lost + all[i].gained // which fall to either of two equal models alike
			all[i].lost = heads(r, differ)
			all[i].gained = differ - all[i].lost
			if severity := all[i].severity(); severity > greatest {
				worst, greatest = all[i], severity
			}
		}
		if falls {
			all[0] = draw(r, 30, 0.9, 0.3, w.share)
			worst = all[0]
		}
		if worst.isLost(all) {
			refused++
		}
	}
	return float64(refused) / float64(nights)
}

func TestEqualModelsPassAndACollapseDoesNot(t *testing.T) {
	for _, classes := range []int{3, 300} {
		for _, rows := range []int{8, 30, 100, 0} {
			for _, recall := range []float64{0.2, 0.5, 0.9} {
				for _, share := range []float64{0, 0.7} {
					w := world{rows, recall, share}
					n := *nights
					if w == (world{30, 0.5, 0}) { // the hardest, where both rates are near their bounds
						n *= 10
					}
					alarms, caught := w.refusals(classes, n, false), w.refusals(classes, n, true)
					t.Logf("%3d classes of %+v: %.4f of equals refused, %.4f of collapses", classes, w, alarms, caught)
					if alarms >= 0.05 || caught < 0.9 {
						t.Fail()
					}
				}
			}
		}
	}
}

func TestChanceIsThatOfTossingCoins(t *testing.T) {
	p := pairing{rows: 16, kept: 4, lost: 8, gained: 3}
	n := p.lost + p.gained
	for _, severity := range []float64{0.1, 0.7, 1.2, 1.9, 4} {
		count := 0
		for tosses := range 1 << n {
			lost := bits.OnesCount(uint(tosses))
			if (pairing{p.rows, p.kept, lost, n - lost}).severity() >= severity {
				count++
			}
		}
		if got, want := p.chanceOf(severity), float64(count)/float64(int(1)<<n); math.Abs(got-want) > 1e-12 {
			t.Errorf("severity %v: got %v, want %v", severity, got, want)
		}
	}
}

func TestReasons(t *testing.T) {
	steady := Class{Name: "bag", Rows: 100, Winner: 95, Live: 90, Both: 88}
	for _, c := range []struct {
		class     Class
		minRecall float64
		want      string
	}{
		{Class{Rows: 30, Winner: 9, Live: 27, Both: 6}, 0, `loses the class "coat": it gets 9 of 30 rows right`},
		{Class{Rows: 3000, Winner: 2000, Live: 3000, Both: 2000}, 0, ""}, // just a third
		{Class{Rows: 3000, Winner: 1999, Live: 3000, Both: 1999}, 0, "loses"},
		{Class{Rows: 4, Live: 4}, 0, ""}, // which chance does once in 16 times
		{Class{Rows: 3, New: true}, 0, `none of the 3 rows of the new class "coat"`},
		{Class{Rows: 2, New: true}, 0, ""},
		{Class{Rows: 30, Winner: 1, New: true}, 0, ""},
		{Class{Rows: 30}, 0, ""},
		{Class{Rows: 10, Winner: 7}, 0.7, ""},
		{Class{Rows: 10, Winner: 6}, 0.7, `"coat" is 0.6000 (6 of 10 rows), below the minimum of 0.7`},
	} {
		c.class.Name = "coat"
		got := strings.Join(Reasons([]Class{steady, c.class}, c.minRecall), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "bag") {
			t.Errorf("%+v: got %q, want %q", c.class, got, c.want)
		}
	}

	all := Reasons(slices.Repeat([]Class{{Rows: 50, Live: 50}}, 1000), 0)
	if len(all) != 21 || all[20] != "it loses 980 more classes" {
		t.Errorf("got %q", all)
	}
}

func TestWarning(t *testing.T) {
	for rows, want := range map[[2]int]string{{20, 29}: "by: 49,", {41, 9}: "coat (9).", {40, 10}: ""} {
		got := Warning([]Class{{Name: "bag", Rows: rows[0]}, {Name: "coat", Rows: rows[1]}})
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%v: got %q, want %q", rows, got, want)
		}
	}
}
