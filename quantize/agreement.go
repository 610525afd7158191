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
type agreement map[string]*moments

// moments describe pairs of numbers. Their sums are of the distances from an origin, so a large mean costs no digits.
type moments struct {
	pairs, unlike float64 // unlike counts the integers that differ, and the floats that do where one is not finite
	finite        float64 // the pairs of floats in the sums
	origin        float64
	sums, squares [2]float64
	errors        float64 // the sum of the squared differences
}

func (a agreement) add(want, got tensors) {
	for name, x := range want {
		if a[name] == nil {
			a[name] = &moments{}
		}
		a[name].add(x, got[name])
	}
}

func (m *moments) add(want, got tensor.Tensor) {
	m.pairs += float64(want.Len())
	switch size := want.DType().Size(); want.DType() {
	case tensor.F16, tensor.BF16, tensor.F32, tensor.F64:
		y := float64s(got)
		for i, x := range float64s(want) {
			m.addFloats(x, y[i])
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

func (m *moments) addFloats(x, y float64) {
	if !(math.Abs(x) < masked && math.Abs(y) < masked) {
		if x != y {
			m.unlike++
		}
		return
	}
	if m.finite == 0 {
		m.origin = x
	}
	m.finite++
	m.errors += (x - y) * (x - y)
	for i, v := range [2]float64{x - m.origin, y - m.origin} {
		m.sums[i] += v
		m.squares[i] += v * v
	}
}

// value returns Lin's concordance, 1 − E(x − y)² / (Var x + Var y + (E x − E y)²), times the share that is not unlike.
func (m *moments) value() float64 {
	alike := 1 - m.unlike/max(m.pairs, 1)
	if m.errors == 0 {
		return alike
	}
	return alike * (1 - m.errors/(m.squares[0]+m.squares[1]-2*m.sums[0]*m.sums[1]/m.finite))
}

// least returns the value of the output that agrees least.
func (a agreement) least() float64 {
	least := 1.0
	for _, m := range a {
		least = min(least, m.value())
	}
	return least
}

// mean returns the mean value of the outputs.
func (a agreement) mean() (mean float64) {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		mean += a[name].value() / float64(len(a))
	}
	return mean
}

func float64s(t tensor.Tensor) []float64 {
	cast := graph.Node{Op: graph.Cast, DType: tensor.F64, Shape: t.Shape()}
	wide, _ := cast.Eval([]tensor.Tensor{t}) // a cast cannot fail
	values, _ := tensor.Values[float64](wide)
	return values
}
