package onnx

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

func init() {
	register(map[string]operator{
		"BatchNormalization": batchNorm,
		"LayerNormalization": layerNorm,
		"GroupNormalization": groupNorm,
		"RMSNormalization":   rmsNorm,
		"LpNormalization":    lpNorm,
		"LRN":                localResponseNorm,
		"InstanceNormalization": func(c *call) *graph.Node {
			c.rank(c.in(0), 3)
			return byChannel(c, standardize(c, c.in(0), 2, epsilon(c)))
		},
		"MeanVarianceNormalization": func(c *call) *graph.Node {
			axes := c.ints("axes", []int{0, 2, 3})
			centred := c.sub(c.in(0), c.reduce(graph.ReduceMean, c.in(0), axes...))
			return c.div(centred, c.with(graph.Add, c.rootMeanSquare(centred, axes, 0), 1e-9))
		},
	})
}

// epsilon reads what is added to a variance. Statistics are never less precise than the float32 of stash_type.
func epsilon(c *call) float64 {
	c.ignore("stash_type")
	return c.float("epsilon", 1e-5)
}

func (im *importer) rootMeanSquare(x *graph.Node, axes []int, eps float64) *graph.Node {
	return im.apply(graph.Sqrt, im.with(graph.Add, im.reduce(graph.ReduceMean, im.mul(x, x), axes...), eps))
}

// standardize gives x a mean of 0 and a variance of 1, over the axes from first on.
func standardize(c *call, x *graph.Node, first int, eps float64) *graph.Node {
	ones := c.apply(graph.Expand, c.like(x, 1), c.sizes(x, first, len(x.Shape)))
	return c.op(graph.LayerNorm, graph.Norm{Eps: eps, Axis: first}, x, ones)
}

// byChannel scales and shifts x along its second axis, by the second and third inputs.
func byChannel(c *call, x *graph.Node) *graph.Node {
	space := span(1, len(x.Shape)-1)
	if len(c.in(1).Shape) != 1 || len(c.in(2).Shape) != 1 {
		c.fail("expected vectors to scale and shift by, found the shapes %v and %v", c.in(1).Shape, c.in(2).Shape)
	}
	return c.add(c.mul(x, c.unsqueeze(c.in(1), space...)), c.unsqueeze(c.in(2), space...))
}

func batchNorm(c *call) *graph.Node {
	training := c.bool("training_mode", false)
	if c.wants(1) && !training || !c.bool("spatial", true) {
		c.fail("statistics for each element, and the training mode before opset 14, are not supported")
	}
	x := c.in(0)
	in := []*graph.Node{x}
	for i := 1; i <= 4; i++ {
		in = append(in, c.cast(c.in(i), x.DType))
	}
	norm := graph.Norm{Eps: epsilon(c), Momentum: 1 - c.float("momentum", 0.9)}
	if !training {
		return c.op(graph.BatchNorm, norm, in...)
	}

	// The statistics are x's own. That is how NFNets and the like standardise their weights.
	axes := append(span(2, c.rank(x, 2)), 0)
	mean := c.reduce(graph.ReduceMean, x, axes...)
	centred := c.sub(x, mean)
	variance := c.reduce(graph.ReduceMean, c.mul(centred, centred), axes...)
	for i, statistic := range []*graph.Node{mean, variance} {
		running := in[3+i]
		change := c.sub(c.apply(graph.Squeeze, statistic, c.vector(axes...)), running)
		c.results[1+i] = c.add(running, c.times(change, norm.Momentum))
	}
	return byChannel(c, c.div(centred, c.apply(graph.Sqrt, c.with(graph.Add, variance, norm.Eps))))
}

func layerNorm(c *call) *graph.Node {
	x := c.in(0)
	rank := len(x.Shape)
	norm := graph.Norm{Eps: epsilon(c), Axis: c.axis(-1, rank)}
	if c.wants(1) || c.wants(2) {
		axes := span(norm.Axis, rank)
		c.results[1] = c.reduce(graph.ReduceMean, x, axes...)
		c.results[2] = c.div(c.like(x, 1), c.rootMeanSquare(c.sub(x, c.results[1]), axes, norm.Eps))
	}
	// whole broadcasts a scale or a shift to the axes that are normalised.
	whole := func(n *graph.Node) *graph.Node {
		if n == nil || len(n.Shape) == rank-norm.Axis && !slices.Contains(n.Shape, 1) {
			return n
		}
		return c.apply(graph.Expand, n, c.sizes(x, norm.Axis, rank))
	}
	return c.op(graph.LayerNorm, norm, x, whole(c.in(1)), whole(c.optional(2)))
}

// groupNorm has a scale and a shift for each channel, or before opset 21, for each group.
func groupNorm(c *call) *graph.Node {
	x, groups := c.in(0), c.required("num_groups")
	rank := c.rank(x, 2)
	if groups < 1 || x.Shape[1] != graph.Unknown && x.Shape[1]%groups != 0 {
		c.fail("%d groups do not divide the channels of %v", groups, x.Shape)
	}
	grouped := c.reshape(x, c.size(x, 0), c.vector(groups), c.div(c.count(x, 1, rank), c.vector(groups)))
	grouped = standardize(c, grouped, 2, epsilon(c))
	if c.scope.opset < 21 {
		return c.reshape(byChannel(c, grouped), c.shape(x))
	}
	return byChannel(c, c.reshape(grouped, c.shape(x)))
}

func rmsNorm(c *call) *graph.Node {
	x, scale := c.in(0), c.in(1)
	axes := span(c.axis(-1, len(x.Shape)), len(x.Shape))
	return c.mul(c.cast(c.div(x, c.rootMeanSquare(x, axes, epsilon(c))), scale.DType), scale)
}

func lpNorm(c *call) *graph.Node {
	x, p := c.in(0), c.int("p", 2)
	if p != 1 && p != 2 {
		c.fail("p is %d: expected 1 or 2", p)
	}
	return c.divideBy(x, c.norm(x, p, c.int("axis", -1)))
}

// norm returns the L1 or the L2 norm along an axis.
func (im *importer) norm(x *graph.Node, p, axis int) *graph.Node {
	if p == 1 {
		return im.reduce(graph.ReduceSum, im.apply(graph.Abs, x), axis)
	}
	return im.apply(graph.Sqrt, im.reduce(graph.ReduceSum, im.mul(x, x), axis))
}

// divideBy divides x by a norm, and leaves it alone where that is 0.
func (im *importer) divideBy(x, norm *graph.Node) *graph.Node {
	return im.div(x, im.where(im.with(graph.Equal, norm, 0), im.like(norm, 1), norm))
}

// localResponseNorm averages the squares of neighbouring channels, by pooling them as if they were an axis of space.
func localResponseNorm(c *call) *graph.Node {
	x, size := c.in(0), c.required("size")
	axes := c.rank(x, 3) - 1
	first := func(v, others int) []int { return append([]int{v}, slices.Repeat([]int{others}, axes-1)...) }
	w := graph.Window{
		Size: first(size, 1), Stride: first(1, 1), Dilation: first(1, 1),
		Before: first((size-1)/2, 0), After: first(size/2, 0), Groups: 1, CountPad: true,
	}
	mean := c.apply(graph.Squeeze, c.op(graph.AvgPool, w, c.unsqueeze(c.mul(x, x), 1)), c.vector(1))
	base := c.with(graph.Add, c.times(mean, c.float("alpha", 1e-4)), c.float("bias", 1))
	return c.div(x, c.with(graph.Pow, base, c.float("beta", 0.75)))
}
