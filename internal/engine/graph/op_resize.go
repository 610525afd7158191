package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(Resize, Def{
		Infer:  inferResize,
		Eval:   byNumber(resize[float32], resize[float64], resize[int64], resize[uint64]),
		Static: []int{1},
	})
}

// cropping is the kind of coordinates that reads a region of interest.
const cropping = "tf_crop_and_resize"

// A stretch is the resizing of one axis.
type stretch struct {
	from, to   int
	num, den   float64 // the scale, as a fraction, which keeps a whole coordinate whole
	start, end float64 // of the region of interest, from 0 to 1
}

// length returns the size of the result before it is rounded.
func (s stretch) length() float64 { return float64(s.from) * s.num / s.den }

func (s stretch) changes() bool {
	return s.num != s.den || s.to != s.from || s.start != 0 || s.end != 1
}

// unscale divides by the scale. One that was given as a float32 gives a float32, so that a third takes 1 to 3.
func (s stretch) unscale(place float64) float64 {
	if s.den == 1 {
		return float64(float32(place / s.num))
	}
	return place * s.den / s.num
}

func (s stretch) halfPixel(place float64) float64 { return s.unscale(place+0.5) - 0.5 }

// coordinates maps a place in the result to one in the input, in each of ONNX's ways.
var coordinates = map[string]func(s stretch, place float64) float64{
	"half_pixel":           stretch.halfPixel,
	"asymmetric":           stretch.unscale,
	"tf_half_pixel_for_nn": func(s stretch, place float64) float64 { return s.halfPixel(place) + 0.5 },
	"half_pixel_symmetric": func(s stretch, place float64) float64 {
		return (float64(s.from)-1)/2 + s.unscale(place+0.5-float64(s.to)/2) // the centres meet
	},
	"pytorch_half_pixel": func(s stretch, place float64) float64 {
		if s.to == 1 {
			return 0
		}
		return s.halfPixel(place)
	},
	"align_corners": func(s stretch, place float64) float64 {
		return place * float64(s.from-1) / float64(max(s.to-1, 1))
	},
	cropping: func(s stretch, place float64) float64 {
		last := float64(s.from - 1)
		if s.to == 1 {
			return (s.start + s.end) / 2 * last
		}
		return s.start*last + place*(s.end-s.start)*last/float64(s.to-1)
	},
}

var roundings = map[string]func(float64) float64{
	"floor":              math.Floor,
	"ceil":               math.Ceil,
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
}

// check returns an error unless each of the words is one of ONNX's.
func (s Sampling) check() error {
	switch {
	case !slices.Contains([]string{"nearest", "linear", "cubic"}, s.Mode):
		return fmt.Errorf("there is no mode %q", s.Mode)
	case coordinates[s.Coordinates] == nil:
		return fmt.Errorf("there are no coordinates %q", s.Coordinates)
	case s.Mode == "nearest" && roundings[s.Rounding] == nil:
		return fmt.Errorf("there is no rounding %q", s.Rounding)
	case !slices.Contains([]string{"", "stretch", "not_larger", "not_smaller"}, s.Aspect):
		return fmt.Errorf("there is no aspect policy %q", s.Aspect)
	}
	return nil
}

func (s Sampling) axes(rank int) ([]int, error) {
	if s.Axes == nil {
		return axesFrom(0, rank), nil
	}
	return normalAxes(s.Axes, rank)
}

func inferResize(n *Node) error {
	if err := checkOperands(n, 2, 3, numberTypes); err != nil {
		return err
	}
	s, err := attrOf[Sampling](n)
	if err != nil {
		return err
	}
	if err := s.check(); err != nil {
		return err
	}
	x, target, roi := n.In[0], n.In[1], n.Operand(2)
	axes, err := s.axes(len(x.Shape))
	switch {
	case err != nil:
		return err
	case s.Mode != "nearest" && floatTypes.check(x) != nil:
		return fmt.Errorf("mode %s needs %s, found %v", s.Mode, floatTypes.name, x.DType)
	case target.DType != tensor.F32 && target.DType != tensor.I64 || !fits(target.Shape, []int{len(axes)}):
		return fmt.Errorf("expected %d float32 scales or int64 sizes, found %v%v",
			len(axes), target.DType, target.Shape)
	case s.Coordinates == cropping && !isRegion(roi, len(axes)):
		return fmt.Errorf("expected a region of interest of %d floats", 2*len(axes))
	}
	n.DType, n.Shape = x.DType, slices.Clone(x.Shape)
	for _, axis := range axes {
		n.Shape[axis] = Unknown
	}
	values, ok := target.Const()
	if !ok {
		return nil
	}
	stretches, err := s.stretches(x.Shape, axes, values)
	for i, st := range stretches {
		n.Shape[axes[i]] = st.to
	}
	return err
}

func isRegion(roi *Node, axes int) bool {
	return roi != nil && floatTypes.check(roi) == nil && fits(roi.Shape, []int{2 * axes})
}

// stretches returns what scales or sizes do to each of the axes. A size that depends on an Unknown one is Unknown.
func (s Sampling) stretches(shape, axes []int, target tensor.Tensor) ([]stretch, error) {
	all := make([]stretch, len(axes))
	for i, v := range elements[float64](converted(target, tensor.F64)) {
		from := shape[axes[i]]
		st := stretch{from: from, to: int(v), num: v, den: float64(from), end: 1}
		if target.DType() == tensor.F32 {
			st.to, st.den = int(float32(v)*float32(from)), 1
			if from == Unknown {
				st.to = Unknown
			}
		}
		if !(v >= 0 && v <= MaxElements) || from == 0 && st.to != 0 {
			return nil, fmt.Errorf("cannot resize axis %d of shape %v by a scale or size of %v", axes[i], shape, v)
		}
		all[i] = st
	}
	if target.DType() == tensor.I64 && (s.Aspect == "not_larger" || s.Aspect == "not_smaller") {
		keepAspect(all, s.Aspect == "not_larger")
	}
	for _, st := range all {
		// ONNX's reference then divides by the length before it is rounded, and ONNX Runtime by the length after.
		ambiguous := st.from > 0 && st.to > 0 && math.Abs(st.length()/float64(st.to)-1) > 1e-6
		if ambiguous && (s.Coordinates == "align_corners" || s.Coordinates == cropping) {
			return nil, fmt.Errorf("%s needs a whole size, but the scale turns %d into %.6g: give sizes instead",
				s.Coordinates, st.from, st.length())
		}
	}
	return all, nil
}

// keepAspect gives every axis the least of their scales, or the greatest.
func keepAspect(all []stretch, least bool) {
	if len(all) == 0 {
		return
	}
	best, known := all[0], true
	for _, st := range all {
		known = known && st.from != Unknown
		if st.from > 0 && (best.from == 0 || (st.num/st.den < best.num/best.den) == least) {
			best = st
		}
	}
	for i := range all {
		st := &all[i]
		st.num, st.den, st.to = best.num, max(best.den, 1), Unknown
		if known {
			st.to = int(st.length() + 0.5)
		}
	}
}

func resize[T number](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	s, shape := n.Attr.(Sampling), n.In[0].Shape
	axes, _ := s.axes(len(shape))
	stretches, err := s.stretches(shape, axes, in[1])
	if err != nil {
		return err
	}
	var changed []int
	for i, axis := range axes {
		st := &stretches[i]
		if s.Coordinates == cropping {
			roi := elements[float64](converted(in[2], tensor.F64))
			st.start, st.end = roi[i], roi[len(axes)+i]
		}
		if st.changes() {
			changed = append(changed, axis)
		}
	}
	filterAt := func(axis, place int) filter[T] { return sample[T](s, stretches[slices.Index(axes, axis)], place) }
	filterAxes(elements[T](out), elements[T](in[0]), shape, n.Shape, changed, filterAt, weigh[T])
	return nil
}

// sample returns the filter for one place of the result. Places beyond the input stand for those at its edges.
func sample[T number](s Sampling, st stretch, place int) filter[T] {
	x, last := coordinates[s.Coordinates](st, float64(place)), st.from-1
	if s.Coordinates == cropping && !(float32(x) >= 0 && float32(x) <= float32(last)) {
		return filter[T]{constant: T(s.Outside)}
	}
	clamp := func(i int) int { return min(max(i, 0), last) }
	if s.Mode == "nearest" {
		return filter[T]{first: clamp(int(roundings[s.Rounding](x))), count: 1, weights: []T{1}}
	}
	reach, narrowing := 1.0, 1.0
	if s.Mode == "cubic" {
		reach = 2
	}
	if s.Antialias {
		narrowing = min(st.num/st.den, 1)
	}
	low, high := int(math.Floor(x-reach/narrowing))+1, int(math.Ceil(x+reach/narrowing))-1
	f := filter[T]{first: clamp(low), step: 1, count: clamp(high) - clamp(low) + 1}
	weights, sum := make([]float64, f.count), 0.0
	for i := low; i <= high; i++ {
		if i == clamp(i) || !s.ExcludeOutside {
			weight := s.weight(math.Abs(float64(i)-x) * narrowing)
			weights[clamp(i)-f.first] += weight
			sum += weight
		}
	}
	f.weights = fill(make([]T, f.count), weights, func(weight float64) T { return T(weight / sum) })
	return f
}

// weight returns the share of a pixel at a distance that is within reach. The cubic is Keys's.
func (s Sampling) weight(d float64) float64 {
	switch {
	case s.Mode == "linear":
		return 1 - d
	case d <= 1:
		return 1 + d*d*((s.CubicA+2)*d-s.CubicA-3)
	}
	return s.CubicA * (d - 1) * (d - 2) * (d - 2)
}

// A Blend is one place of a Resize's result along an axis: a weighted sum of the input's places from First on.
type Blend struct {
	First   int
	Weights []float32
}

// Blends returns those of each place along an axis of a Resize in a program, or nil if the axis stays as it is.
// The node must have no region of interest.
func (n *Node) Blends(axis int) (blends []Blend) {
	s, shape := n.Attr.(Sampling), n.In[0].Shape
	axes, _ := s.axes(len(shape))
	target, _ := n.In[1].Const()
	stretches, _ := s.stretches(shape, axes, target)
	i := slices.Index(axes, axis)
	if i < 0 || !stretches[i].changes() {
		return nil
	}
	for place := range n.Shape[axis] {
		f := sample[float32](s, stretches[i], place)
		blends = append(blends, Blend{f.first, f.weights})
	}
	return blends
}
