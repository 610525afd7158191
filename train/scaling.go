package train

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// moments are the mean and the variance of each feature.
type moments struct{ mean, variance []float64 }

// measure returns the moments of the samples that are not damaged.
func (f *Features) measure() moments {
	width := f.table.width
	m := moments{make([]float64, width), make([]float64, width)}
	vector := make([]float32, width)
	count := 0.0
	for i := range f.Len() {
		if _, err := f.readVector(i, vector); err != nil {
			continue
		}
		count++
		weight := 1 / count
		for j, v := range vector { // Welford's method
			step := float64(v) - m.mean[j]
			m.mean[j] += step * weight
			m.variance[j] += step * (float64(v) - m.mean[j])
		}
	}
	for j := range m.variance {
		m.variance[j] /= max(count, 1)
	}
	return m
}

// A scaling standardises features, to (x − shift) · factor, so that one learning rate suits any backbone.
// A linear layer on the results is also one on the features themselves, with other weights.
type scaling struct{ shift, factor []float32 }

// newScaling returns the scaling for a layer. Without a bias, that could not take in a shift.
func newScaling(m moments, hasBias bool) scaling {
	s := scaling{make([]float32, len(m.mean)), make([]float32, len(m.mean))}
	squares := slices.Clone(m.variance)
	for j, mean := range m.mean {
		if hasBias {
			s.shift[j] = float32(mean)
		} else {
			squares[j] += mean * mean
		}
	}

	// A feature that hardly varies in these samples may well do so in others, so it is not blown up to match the rest.
	const floorShare = 0.1
	floor := 1.0
	varying := slices.DeleteFunc(slices.Sorted(slices.Values(squares)), func(v float64) bool { return v == 0 })
	if len(varying) > 0 {
		floor = floorShare * varying[len(varying)/2]
	}
	// A step moves the scores further the more features there are, so vectors of any width get the length of a usual one.
	const usualWidth = 768
	variance := usualWidth / float64(len(squares))
	for j, square := range squares {
		s.factor[j] = float32(math.Sqrt(variance / (square + floor)))
	}
	return s
}

func (s scaling) apply(vector []float32) {
	shift, factor := s.shift[:len(vector)], s.factor[:len(vector)]
	for j, v := range vector {
		vector[j] = (v - shift[j]) * factor[j]
	}
}

// A linear is a copy of a head's weights.
type linear struct {
	tensors                    map[string]tensor.Tensor
	weight, bias               []float32 // in tensors; bias is nil if there is none
	classes                    int
	classStride, featureStride int // in weight
}

func readLinear(head *nn.Net) (linear, error) {
	tensors, err := head.Weights()
	if err != nil {
		return linear{}, err
	}
	g := link.Graph(head)
	l := linear{tensors: tensors, classes: head.Output()[0], classStride: head.Input()[0], featureStride: 1}
	if slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == graph.MatMul }) {
		l.classStride, l.featureStride = 1, l.classes
	}
	l.weight, err = tensor.Values[float32](tensors[g.Params[0].Name])
	if err == nil && len(g.Params) > 1 {
		l.bias, err = tensor.Values[float32](tensors[g.Params[1].Name])
	}
	return l, err
}

func (l linear) at(class, feature int) *float32 {
	return &l.weight[class*l.classStride+feature*l.featureStride]
}

// fold turns a layer on scaled features into the same on plain ones.
func (s scaling) fold(l linear) {
	for class := range l.classes {
		for j, factor := range s.factor {
			*l.at(class, j) *= factor
		}
	}
	s.addShift(l, -1)
}

// unfold is the inverse of fold.
func (s scaling) unfold(l linear) {
	s.addShift(l, 1)
	for class := range l.classes {
		for j, factor := range s.factor {
			*l.at(class, j) /= factor
		}
	}
}

// addShift adds to each bias a multiple of what the weights make of the shift.
func (s scaling) addShift(l linear, sign float64) {
	for class, bias := range l.bias {
		sum := 0.0
		for j, shift := range s.shift {
			sum += float64(*l.at(class, j)) * float64(shift)
		}
		l.bias[class] = float32(float64(bias) + sign*sum)
	}
}
