package quantize

import (
	"bytes"
	"maps"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An agreement compares two models' outputs, by name, over many calls.
//
// It sets their differences against how much each element varies from call to call. Against the spread of all the
// elements, a model that ignored its input would agree well, if only its biases were far apart.
type agreement struct {
	calls   int // that are expected; with only one, the elements' spread must serve
	outputs map[string]*moments
}

func newAgreement(calls int) agreement { return agreement{calls, map[string]*moments{}} }

// moments describe pairs of numbers. Their sums are of the distances from an origin, so a large mean costs no digits.
type moments struct {
	pairs, unlike float64 // unlike counts the integers that differ, and the floats that do where one is not finite
	places        []place // one for each element, or one for all
	squares       float64 // the sum of those of both distances
	errors        float64 // the sum of the squared differences
}

// A place holds the pairs of finite floats that share a mean.
type place struct {
	count, origin float64
	sums          [2]float64
}

func (a agreement) add(want, got tensors) {
	for name, x := range want {
		if a.outputs[name] == nil {
			places := 1
			if a.calls > 1 {
				places = max(x.Len(), 1)
			}
			a.outputs[name] = &moments{places: make([]place, places)}
		}
		a.outputs[name].add(x, got[name])
	}
}

func (m *moments) add(want, got tensor.Tensor) {
	pairs := float64(max(want.Len(), got.Len()))
	m.pairs += pairs
	if !got.HasShape(want.Shape()...) { // a shape may depend on values
		m.unlike += pairs
		return
	}
	switch size := want.DType().Size(); want.DType() {
	case tensor.F16, tensor.BF16, tensor.F32, tensor.F64:
		y := float64s(got)
		for i, x := range float64s(want) {
			m.addFloats(&m.places[i%len(m.places)], x, y[i])
		}
	default:
		for i := range want.Len() {
			if !bytes.Equal(want.Bytes()[i*size:][:size], got.Bytes()[i*size:][:size]) {
				m.unlike++
			}
		}
	}
}

// masked is a magnitude beyond which a number stands for infinity, as the scores that a mask hides do.
const masked = 1e30

func (m *moments) addFloats(p *place, x, y float64) {
	if !(math.Abs(x) < masked && math.Abs(y) < masked) {
		if x != y {
			m.unlike++
		}
		return
	}
	if p.count == 0 {
		p.origin = x
	}
	p.count++
	m.errors += (x - y) * (x - y)
	for i, v := range [2]float64{x - p.origin, y - p.origin} {
		p.sums[i] += v
		m.squares += v * v
	}
}

// value returns Lin's concordance, 1 − E(x − y)² / (Var x + Var y + (E x − E y)²), times the share that is not unlike.
func (m *moments) value() float64 {
	alike := 1 - m.unlike/max(m.pairs, 1)
	if m.errors == 0 {
		return alike
	}
	spread := m.squares
	for _, p := range m.places {
		spread -= 2 * p.sums[0] * p.sums[1] / max(p.count, 1)
	}
	return alike * (1 - m.errors/spread)
}

// least returns the value of the output that agrees least. It is never below 0, so a MaxDrop of 1 allows any.
func (a agreement) least() float64 {
	least := 1.0
	for _, m := range a.outputs {
		least = min(least, m.value())
	}
	return max(least, 0)
}

// mean returns the mean value of the outputs.
func (a agreement) mean() (mean float64) {
	for _, name := range slices.Sorted(maps.Keys(a.outputs)) {
		mean += a.outputs[name].value() / float64(len(a.outputs))
	}
	return mean
}

func float64s(t tensor.Tensor) []float64 {
	cast := graph.Node{Op: graph.Cast, DType: tensor.F64, Shape: t.Shape()}
	wide, _ := cast.Eval([]tensor.Tensor{t}) // a cast cannot fail
	values, _ := tensor.Values[float64](wide)
	return values
}
