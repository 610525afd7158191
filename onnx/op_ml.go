package onnx

import (
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// These are the operators that scikit-learn's scalers, linear models and MLPs become.
func init() {
	register(map[string]operator{
		"ai.onnx.ml.Scaler": func(c *call) *graph.Node {
			return c.mul(c.sub(features(c), c.floats("offset")), c.floats("scale"))
		},
		"ai.onnx.ml.Binarizer": func(c *call) *graph.Node {
			x := c.in(0)
			return c.cast(c.above(c.cast(x, tensor.F64), c.float("threshold", 0)), x.DType)
		},
		"ai.onnx.ml.Normalizer":            normalizer,
		"ai.onnx.ml.Imputer":               imputer,
		"ai.onnx.ml.ArrayFeatureExtractor": arrayFeatureExtractor,
		"ai.onnx.ml.LinearClassifier":      linearClassifier,
		"ai.onnx.ml.LinearRegressor": func(c *call) *graph.Node {
			c.choice("post_transform", "NONE")
			return linearScores(c, c.int("targets", 1))
		},
		// There are no maps here, so it gives the probabilities as they are, with a column for each class.
		"ai.onnx.ml.ZipMap": func(c *call) *graph.Node {
			c.ignore("classlabels_int64s", "classlabels_strings")
			return c.in(0)
		},
	})
}

func features(c *call) *graph.Node { return c.cast(c.in(0), tensor.F32) }

func normalizer(c *call) *graph.Node {
	x := features(c)
	switch c.choice("norm", "MAX", "L1", "L2") {
	case "L1":
		return c.divideBy(x, c.norm(x, 1, -1))
	case "L2":
		return c.divideBy(x, c.norm(x, 2, -1))
	}
	return c.divideBy(x, c.reduce(graph.ReduceMax, x, -1))
}

func imputer(c *call) *graph.Node {
	x := c.in(0)
	values, missing := c.floats("imputed_value_floats"), c.float("replaced_value_float", 0)
	if math.IsNaN(missing) {
		return c.where(c.isNaN(x), values, x)
	}
	return c.where(c.with(graph.Equal, x, missing), values, x)
}

// arrayFeatureExtractor picks along the last axis. What it picks from a vector is a matrix of one row.
func arrayFeatureExtractor(c *call) *graph.Node {
	picked := c.op(graph.Gather, -1, c.in(0), c.reshape(c.index(1), c.vector(-1)))
	if len(picked.Shape) == 1 {
		return c.unsqueeze(picked, 0)
	}
	return picked
}

// linearScores returns so many scores for each row of features.
func linearScores(c *call, scores int) *graph.Node {
	x, weight := features(c), c.floats("coefficients")
	if len(x.Shape) == 1 {
		x = c.unsqueeze(x, 0)
	}
	if scores < 1 || weight.Shape[0]%scores != 0 {
		c.fail("%d coefficients cannot give %d scores", weight.Shape[0], scores)
	}
	values, _ := weight.Const()
	matrix, err := tensor.FromBytes(tensor.F32, []int{scores, weight.Shape[0] / scores}, values.Bytes())
	c.check(err)
	var bias *graph.Node
	if c.has("intercepts") {
		bias = c.floats("intercepts")
	}
	return c.apply(graph.Linear, x, c.checked(c.b.Const(matrix)), bias)
}

func linearClassifier(c *call) *graph.Node {
	if c.has("classlabels_strings") {
		c.fail("classes that are strings are not supported: number them")
	}
	c.ignore("multi_class") // it tells how the model was fitted
	classes := c.ints("classlabels_ints", nil)
	scores := linearScores(c, len(classes))
	switch c.choice("post_transform", "NONE", "SOFTMAX", "LOGISTIC") {
	case "SOFTMAX":
		c.results[1] = c.op(graph.Softmax, -1, scores)
	case "LOGISTIC":
		c.results[1] = c.apply(graph.Sigmoid, scores)
	default:
		c.results[1] = scores
	}
	return c.op(graph.Gather, 0, c.vector(classes...), c.op(graph.ArgMax, graph.Arg{Axis: -1}, scores))
}
