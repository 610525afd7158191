package tune

import (
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A Draw gives one trial its settings. In a random search each depends on the seed, the trial and its own name, so
// adding a setting changes no other. A mistake, such as an empty range, is reported by [Study.Run] with the setting's
// name.
//
// A conditional setting is one that is drawn inside an if. Every searcher allows for that.
type Draw struct {
	seed      uint64             // the trial's
	allGrid   bool               // whether each choice is a grid too
	suggested map[string]float64 // picks to take in place of random ones
	given     map[string]any     // the trial's entry in Start, if it has one

	cell  int   // the digits of the trial's cell that no grid has taken yet
	grids []int // the sizes of the grids so far

	config map[string]any    // the settings so far, by name
	flags  map[string]string // the argument of each that is a flag
	absent []string          // the settings that it has left out
	err    error             // the first mistake

	// A pick is a setting as TPE sees it: a number, or the index of an option. Grids have none.
	// Under other searchers, these are nil.
	picks   map[string]float64
	domains map[string]domain
}

var errNoOptions = errors.New("there is nothing to choose from")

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
	return x
}

// keepPick records a pick for TPE.
func (d *Draw) keepPick(name string, from domain, x float64) {
	if d.picks != nil {
		d.picks[name] = x
		d.domains[name] = from
	}
}

// Absent declares a conditional setting that this trial does not have, so that a [Command] leaves out the arguments
// that hold it.
func (d *Draw) Absent(name string) { d.absent = append(d.absent, name) }

// Flag is a [Choice] of false and true. In a [Command], its {name} becomes arg, such as "--amp", or no argument.
func (d *Draw) Flag(name, arg string) bool {
	if d.flags == nil {
		d.flags = map[string]string{}
	}
	d.flags[name] = arg
	return Choice(d, name, false, true)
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
		problem = errNoOptions
	}
	if d.accept(name, problem) {
		var index int
		if grid {
			index = d.nextCell(n)
		} else {
			index = int(d.pick(name, domain{options: n}))
		}
		if given, ok := givenOption(d, name, options); ok {
			index = given
		}
		if !grid {
			d.keepPick(name, domain{options: n}, float64(index))
		}
		value = options[index]
	}
	d.config[name] = value
	return value
}

// number draws a number from a range. After a mistake it returns 0.
func (d *Draw) number(name string, from domain) (x float64) {
	from, problem := from.normalized()
	if d.accept(name, problem) {
		x = d.pick(name, from)
		if given, ok := d.givenNumber(name, from); ok {
			x = given
		}
		d.keepPick(name, from, x)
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
