package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// place returns the axis and the inner of n's flow. It may change the operands' flows, to hide what it has dealt with.
func place(n *graph.Node, in []flow) (flow, bool) {
	// Of all the Static operands' elements, one may grow with the batch, and must be in proportion to it.
	grows := none
	for _, i := range n.Op.Def().Static {
		if i < len(in) && (in[i].axis != none || in[i].mixed) {
			return flow{}, false
		}
		if i >= len(in) || in[i].slope == nil {
			continue
		}
		grows = growing(n.In[i], in[i].slope)
		if grows == none || i == 0 || i != sizeOperands[n.Op] {
			return flow{}, false
		}
	}
	switch n.Op {
	case graph.Range:
		return placeRange(n)
	case graph.Reshape:
		return placeReshape(n, in[0], grows)
	case graph.Expand:
		return placeExpand(n, in[0], grows)
	case graph.Tile:
		if grows == none {
			return flow{axis: in[0].axis, inner: in[0].inner}, true
		}
		return flow{axis: grows, inner: n.Shape[grows]}, in[0].axis == none
	case graph.Slice:
		return flow{axis: in[0].axis, inner: in[0].inner}, sliceKeeps(n, in[0].axis, grows)
	case graph.Resize:
		return flow{axis: in[0].axis, inner: in[0].inner}, resizeKeeps(n, in, grows)
	case graph.Gather, graph.GatherND:
		if readsOwnRow(n, in[0], in[1]) {
			in[1].slope = nil
			return placeCarried(n, []flow{{axis: none}, in[1]})
		}
	}
	return placeCarried(n, in)
}

// sizeOperands has the Static operand that may hold the batch's size.
var sizeOperands = map[graph.Op]int{
	graph.Range: 1, graph.Reshape: 1, graph.Expand: 1, graph.Tile: 1, graph.Resize: 1, graph.Slice: 2,
}

// growing returns the place of the only element of a list that has a slope, if it is a multiple of the batch's size.
func growing(list, slope *graph.Node) int {
	values, _ := list.Ints()
	slopes, _ := slope.Ints()
	at := slices.IndexFunc(slopes, isNonzero)
	if at == none || slices.ContainsFunc(slopes[at+1:], isNonzero) || slopes[at] != values[at] || values[at] < 0 {
		return none
	}
	return at
}

func isNonzero(v int) bool { return v != 0 }

// placeRange takes a Range whose limit grows. Each row must get a whole number of steps.
func placeRange(n *graph.Node) (flow, bool) {
	start, _ := n.In[0].Ints()
	limit, _ := n.In[1].Ints()
	step, _ := n.In[2].Ints()
	return flow{axis: 0, inner: n.Shape[0]}, start[0] == 0 && step[0] > 0 && limit[0]%step[0] == 0
}

func placeReshape(n *graph.Node, x flow, grows int) (flow, bool) {
	if x.axis == none || graph.Size(n.Shape) == 0 {
		return flow{axis: none}, x.axis == none && grows == none
	}
	list, _ := n.In[1].Ints()
	axis := grows
	switch copied := x.axis < len(list) && list[x.axis] == 0; {
	case copied && grows != none:
		return flow{}, false
	case copied:
		axis = x.axis
	case grows == none:
		axis = slices.Index(list, -1)
	}
	if axis == none {
		return flow{}, false
	}
	// A run of one row's elements must be a whole number of places on the new axis, and divide it.
	run, after := x.inner*graph.Size(n.In[0].Shape[x.axis+1:]), graph.Size(n.Shape[axis+1:])
	return flow{axis: axis, inner: run / after}, run%after == 0 && n.Shape[axis]%(run/after) == 0
}

func placeExpand(n *graph.Node, x flow, grows int) (flow, bool) {
	list, _ := n.In[1].Ints()
	shape := n.In[0].Shape
	added, unlisted := len(n.Shape)-len(shape), len(n.Shape)-len(list)
	switch {
	case x.axis == none && grows == none:
		return flow{axis: none}, true
	case x.axis == none:
		axis := unlisted + grows
		return flow{axis: axis, inner: list[grows]}, axis < added || shape[axis-added] == 1
	}
	f := flow{axis: added + x.axis, inner: x.inner}
	if grows == none {
		return f, f.axis < unlisted || list[f.axis-unlisted] == 1
	}
	return f, f.axis == unlisted+grows && list[grows] == shape[x.axis]
}

// sliceKeeps reports whether a Slice takes all of the batch's axis, and the same of the others, at any batch.
func sliceKeeps(n *graph.Node, axis, grows int) bool {
	starts, _ := n.In[1].Ints()
	ends, _ := n.In[2].Ints()
	axes, _ := n.In[3].Ints()
	steps, _ := n.In[4].Ints()
	i := slices.Index(fromStart(axes, n.In[0]), axis)
	if grows != none && ends[grows] < n.In[0].Shape[axisOf(axes[grows], n)] {
		return false // an end may grow only where it is past the axis's already
	}
	return i == none || starts[i] == 0 && steps[i] == 1 && (grows == i || ends[i] >= graph.MaxElements)
}

// resizeKeeps reports whether a Resize leaves the batch's axis alone, and does the same to the others at any batch.
func resizeKeeps(n *graph.Node, in []flow, grows int) bool {
	s, axis := n.Attr.(graph.Sampling), in[0].axis
	if len(in) > 2 && in[2].axis != none {
		return false
	}
	i := axis
	if s.Axes != nil {
		i = slices.Index(s.Axes, axis)
	}
	if i == none {
		return grows == none
	}
	if s.Coordinates == "tf_crop_and_resize" || s.Aspect != "" && s.Aspect != "stretch" {
		return false
	}
	target, _ := n.In[1].Const()
	if scales, err := tensor.Values[float32](target); err == nil {
		return scales[i] == 1
	}
	return grows == i && n.Shape[axis] == n.In[0].Shape[axis]
}

// readsOwnRow reports whether a Gather or a GatherND indexes the batch's axis of x, such that each row reads only
// itself: x[arange(B), j], or flat[arange(B)×length + j].
func readsOwnRow(n *graph.Node, x, indices flow) bool {
	if x.axis == none || indices.axis == none || indices.slope == nil || n.In[0].Shape[x.axis] != x.inner {
		return false
	}
	values, known := n.In[1].Ints()
	slopes, _ := indices.slope.Ints()
	tuple, part := 1, x.axis-n.Attr.(int)
	if shape := n.In[1].Shape; n.Op == graph.GatherND {
		tuple = shape[len(shape)-1]
	}
	for i, v := range values {
		if i%tuple != part && slopes[i] != 0 || i%tuple == part && (slopes[i] != x.inner || v < 0 || v >= x.inner) {
			return false
		}
	}
	return known && part >= 0 && part < tuple
}
