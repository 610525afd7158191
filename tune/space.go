package tune

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A Draw gives one trial its settings. In a random search each depends on the seed, the trial and its own name, so
// adding a setting changes no other. A mistake, such as an empty range, is reported by [Study.Run] with the setting's name.
type Draw struct {
	seed      uint64
	cell      int  // what is left of the trial's place in the grid
	cells     int  // in the grid so far
	allGrid   bool // whether each choice is a grid too
	suggested map[string]float64

	config  map[string]any
	picks   map[string]float64 // of what is not a grid: a number, or the index of an option
	domains map[string]domain
	err     error
}

// A domain is the numbers that can be picked: from low to high, or the indices of some options.
type domain struct {
	low, high float64
	step      float64 // if not 0, only its multiples
	log       bool
	options   int
}

func trialSeed(seed uint64, trial int) uint64 { return mix.Key(seed, uint64(trial)) }

// span returns the range, on the domain's own scale, within which every value takes its fair share.
func (d domain) span() (low, high float64) {
	if low, high = d.low-d.step/2, d.high+d.step/2; d.log {
		return math.Log(low), math.Log(high)
	}
	return low, high
}

// value turns a place in the span into a number.
func (d domain) value(x float64) float64 {
	if d.log {
		// Eight digits hide the last bits of Exp, which differ between processors, so a search resumes on any.
		x = significant(math.Exp(x), 8)
	}
	if d.step != 0 {
		x = significant(math.Round(x/d.step)*d.step, 15) + 0 // 3 × 0.1 should be 0.3
	}
	return min(max(x, d.low), d.high)
}

func (d domain) random(r *rand.Rand) float64 {
	if d.options > 0 {
		return float64(r.IntN(d.options))
	}
	low, high := d.span()
	return d.value(between(r, low, high))
}

func (d domain) holds(x float64) bool {
	if d.options > 0 {
		return x >= 0 && x < float64(d.options)
	}
	return x >= d.low && x <= d.high
}

// fail reports whether a setting has a problem, which it records.
func (d *Draw) fail(name, problem string) bool {
	if _, twice := d.config[name]; twice {
		problem = "it is drawn twice"
	}
	if problem != "" && d.err == nil {
		d.err = fmt.Errorf("setting %q: %s", name, problem)
	}
	return problem != ""
}

func (d *Draw) pick(name string, from domain) float64 {
	x, ok := d.suggested[name]
	if !ok || !from.holds(x) {
		x = from.random(mix.Rand(d.seed, "setting "+name))
	}
	if d.picks != nil {
		d.picks[name], d.domains[name] = x, from
	}
	return x
}

// Choice returns one of the options, which must be values that JSON can hold.
func Choice[T any](d *Draw, name string, options ...T) T { return choose(d, name, d.allGrid, options) }

// Grid is like Choice, but successive trials go through every combination of all grids, and then begin again.
func Grid[T any](d *Draw, name string, options ...T) T { return choose(d, name, true, options) }

func choose[T any](d *Draw, name string, grid bool, options []T) (value T) {
	problem, n := "", len(options)
	if n == 0 {
		problem = "there is nothing to choose from"
	}
	switch {
	case d.fail(name, problem):
	case grid:
		value, d.cell, d.cells = options[d.cell%n], d.cell/n, min(d.cells*n, maxTrials+1)
	default:
		value = options[int(d.pick(name, domain{options: n}))]
	}
	d.config[name] = value
	return value
}

func (d *Draw) number(name string, from domain) (x float64) {
	problem := ""
	switch width := from.high - from.low; {
	case !(width >= 0) || math.IsInf(width, 0):
		problem = fmt.Sprintf("expected a finite range from low to high, found %v to %v", from.low, from.high)
	case from.log && from.low <= 0:
		problem = fmt.Sprintf("a log-uniform range must lie above 0, found %v to %v", from.low, from.high)
	case from.step != 0:
		const slack = 1e-9
		low, high := significant(math.Ceil(from.low/from.step-slack)*from.step, 15), significant(math.Floor(from.high/from.step+slack)*from.step, 15)
		if from.log {
			low = max(low, from.step)
		}
		if !(from.step > 0 && low <= high) {
			problem = fmt.Sprintf("expected a positive step with a multiple from %v to %v, found %v", from.low, from.high, from.step)
		}
		from.low, from.high = low, high
	}
	if !d.fail(name, problem) {
		x = d.pick(name, from)
	}
	d.config[name] = x
	return x
}

// Uniform returns a number from low up to high.
func (d *Draw) Uniform(name string, low, high float64) float64 {
	return d.number(name, domain{low: low, high: high})
}

// LogUniform returns a number from low up to high whose logarithm is uniform.
func (d *Draw) LogUniform(name string, low, high float64) float64 {
	return d.number(name, domain{low: low, high: high, log: true})
}

// QUniform returns a multiple of step from low to high, both included.
func (d *Draw) QUniform(name string, low, high, step float64) float64 {
	return d.number(name, domain{low: low, high: high, step: step})
}

// QLogUniform is like QUniform, but the logarithm is uniform.
func (d *Draw) QLogUniform(name string, low, high, step float64) float64 {
	return d.number(name, domain{low: low, high: high, step: step, log: true})
}

// Int returns a whole number from low to high, both included.
func (d *Draw) Int(name string, low, high int) int {
	return d.whole(name, domain{low: float64(low), high: float64(high), step: 1})
}

// LogInt is like Int, but the logarithm is uniform.
func (d *Draw) LogInt(name string, low, high int) int {
	return d.whole(name, domain{low: float64(low), high: float64(high), step: 1, log: true})
}

func (d *Draw) whole(name string, from domain) int {
	n := int(d.number(name, from))
	d.config[name] = n
	return n
}

func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', digits-1, 64), 64)
	return rounded
}

func between(r *rand.Rand, low, high float64) float64 {
	return low + float64(r.Float64()*(high-low)) // the conversion forbids fusing, which only some processors do
}
