package tune

import (
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A Draw gives one trial its settings. In a random search each depends on the seed, the trial and its own name, so
// adding a setting changes no other. A mistake, such as an empty range, is reported by [Study.Run] with the setting's
// name.
type Draw struct {
	seed      uint64             // the trial's
	allGrid   bool               // whether each choice is a grid too
	suggested map[string]float64 // picks to take in place of random ones

	// A trial's index, from 0, is read as a number with a digit for each grid, the lowest first.
	cell  int // the digits that no grid has taken yet
	cells int // the product of the sizes of the grids so far

	config map[string]any // the settings so far, by name
	err    error          // the first mistake

	// A pick is a setting as TPE sees it: a number, or the index of an option. Grids have none.
	// Under other searchers, these are nil.
	picks   map[string]float64
	domains map[string]domain
}

// trialSeed returns the seed of a trial, given the study's.
func trialSeed(seed uint64, trial int) uint64 { return mix.Key(seed, uint64(trial)) }

// accept reports whether a setting can be drawn: its name is new, and its problem is nil. If not, it records why.
func (d *Draw) accept(name string, problem error) bool {
	if _, drawn := d.config[name]; drawn {
		problem = errors.New("it is drawn twice")
	}
	if problem != nil && d.err == nil {
		d.err = fmt.Errorf("setting %q: %w", name, problem)
	}
	return problem == nil
}

// pick returns the suggested value of a setting if that is in its domain, and else a random one.
func (d *Draw) pick(name string, from domain) float64 {
	x, ok := d.suggested[name]
	if !ok || !from.contains(x) {
		x = from.random(mix.Rand(d.seed, "setting "+name))
	}
	if d.picks != nil {
		d.picks[name] = x
		d.domains[name] = from
	}
	return x
}

// Choice returns one of the options, which must be values that JSON can hold.
func Choice[T any](d *Draw, name string, options ...T) T { return choose(d, name, d.allGrid, options) }

// Grid is like Choice, but successive trials go through every combination of all grids, and then begin again.
func Grid[T any](d *Draw, name string, options ...T) T { return choose(d, name, true, options) }

// choose draws one of the options: the next in turn if they are a grid. After a mistake it returns the zero value.
func choose[T any](d *Draw, name string, grid bool, options []T) (value T) {
	n := len(options)
	var problem error
	if n == 0 {
		problem = errors.New("there is nothing to choose from")
	}
	if d.accept(name, problem) {
		if grid {
			value = options[d.nextCell(n)]
		} else {
			value = options[int(d.pick(name, domain{options: n}))]
		}
	}
	d.config[name] = value
	return value
}

// nextCell returns the trial's index in one more grid, of n options.
func (d *Draw) nextCell(n int) int {
	index := d.cell % n
	d.cell /= n
	d.cells = min(d.cells*n, maxTrials+1) // too many already, and the product must not overflow
	return index
}

// number draws a number from a range. After a mistake it returns 0.
func (d *Draw) number(name string, from domain) (x float64) {
	from, problem := from.normalized()
	if d.accept(name, problem) {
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
	return d.integer(name, domain{low: float64(low), high: float64(high), step: 1})
}

// LogInt is like Int, but the logarithm is uniform.
func (d *Draw) LogInt(name string, low, high int) int {
	return d.integer(name, domain{low: float64(low), high: float64(high), step: 1, log: true})
}

// integer is like number, but the setting is an int.
func (d *Draw) integer(name string, from domain) int {
	n := int(d.number(name, from))
	d.config[name] = n
	return n
}
