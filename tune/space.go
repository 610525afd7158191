package tune

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A Draw gives one trial its settings. Each depends on the seed, the trial and its own name, so adding a setting
// changes no other. A mistake, such as an empty range, is reported by [Study.Run] with the setting's name.
type Draw struct {
	seed   uint64
	config map[string]any
	err    error
}

func trialSeed(seed uint64, trial int) uint64 { return mix.Key(seed, uint64(trial)) }

func newDraw(seed uint64, trial int) *Draw {
	return &Draw{seed: trialSeed(seed, trial), config: map[string]any{}}
}

func draw[T any](d *Draw, name, problem string, from func(*rand.Rand) T) (value T) {
	if _, twice := d.config[name]; twice {
		problem = "it is drawn twice"
	}
	if problem == "" {
		value = from(mix.Rand(d.seed, "setting "+name))
	} else if d.err == nil {
		d.err = fmt.Errorf("setting %q: %s", name, problem)
	}
	d.config[name] = value
	return value
}

// Choice returns one of the options, which must be values that JSON can hold.
func Choice[T any](d *Draw, name string, options ...T) T {
	problem := ""
	if len(options) == 0 {
		problem = "there is nothing to choose from"
	}
	return draw(d, name, problem, func(r *rand.Rand) T { return options[r.IntN(len(options))] })
}

// Uniform returns a number from low up to high.
func (d *Draw) Uniform(name string, low, high float64) float64 {
	return draw(d, name, checkRange(low, high), func(r *rand.Rand) float64 { return between(r, low, high) })
}

// LogUniform returns a number from low up to high whose logarithm is uniform.
func (d *Draw) LogUniform(name string, low, high float64) float64 {
	problem := checkRange(low, high)
	if low <= 0 {
		problem = fmt.Sprintf("a log-uniform range must lie above 0, found %v to %v", low, high)
	}
	return draw(d, name, problem, func(r *rand.Rand) float64 {
		// Eight digits hide the last bits of Exp, which differ between processors, so a search resumes on any.
		return min(max(significant(math.Exp(between(r, math.Log(low), math.Log(high)))), low), high)
	})
}

func significant(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 7, 64), 64)
	return rounded
}

func between(r *rand.Rand, low, high float64) float64 {
	return low + float64(r.Float64()*(high-low)) // the conversion forbids fusing, which only some processors do
}

func checkRange(low, high float64) string {
	if width := high - low; !(width >= 0) || math.IsInf(width, 0) {
		return fmt.Sprintf("expected a finite range from low to high, found %v to %v", low, high)
	}
	return ""
}
