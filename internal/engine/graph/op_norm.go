package graph

import (
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	define(BatchNorm, Def{Infer: inferBatchNorm, Eval: byFloat(batchNorm[float32], batchNorm[float64])})
	define(LayerNorm, Def{Infer: inferLayerNorm, Eval: byFloat(layerNorm[float32], layerNorm[float64])})
	define(Softmax, Def{Infer: inferSoftmax, Eval: byFloat(eachLine(softmax[float32]), eachLine(softmax[float64]))})
	define(LogSoftmax, Def{
		Infer: inferSoftmax,
		Eval:  byFloat(eachLine(logSoftmax[float32]), eachLine(logSoftmax[float64])),
	})
}

func inferBatchNorm(n *Node) error {
	if err := checkFloats(n, 5, 5); err != nil {
		return err
	}
	n.Shape = n.In[0].Shape
	if len(n.Shape) < 2 {
		return fmt.Errorf("its input has shape %v: expected a batch and channels", n.Shape)
	}
	for i, name := range []string{"scale", "shift", "mean", "variance"} {
		if err := checkVector(name, n.In[1+i], n.Shape[1]); err != nil {
			return err
		}
	}
	_, err := attrOf[Norm](n)
	return err
}

func batchNorm[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	x, y := elements[T](in[0]), elements[T](out)
	scale, shift, mean, variance := elements[T](in[1]), elements[T](in[2]), elements[T](in[3]), elements[T](in[4])
	rows, channels, pixels := around(n.Shape, 1)
	for c := range channels {
		gain := scale[c] / T(math.Sqrt(float64(variance[c])+n.Attr.(Norm).Eps))
		for row := range rows {
			at := (row*channels + c) * pixels
			for i, v := range x[at:][:pixels] {
				y[at+i] = (v-mean[c])*gain + shift[c]
			}
		}
	}
	return nil
}

func inferLayerNorm(n *Node) error {
	if err := checkFloats(n, 2, 3); err != nil {
		return err
	}
	norm, err := attrOf[Norm](n)
	if err != nil {
		return err
	}
	n.Shape = n.In[0].Shape
	if _, err := normalAxis(norm.Axis, len(n.Shape)); err != nil {
		return err
	}
	if err := checkStretch("scale", n.In[1], n.Shape); err != nil {
		return err
	}
	return checkStretch("shift", n.Operand(2), n.Shape)
}

func layerNorm[T float](n *Node, out tensor.Tensor, in []tensor.Tensor) error {
	norm, rank := n.Attr.(Norm), len(n.Shape)
	x, y := elements[T](in[0]), elements[T](out)
	rows, _, _ := around(n.Shape, norm.Axis)
	size := len(x) / rows
	for row := range rows {
		standardize(y[row*size:][:size], x[row*size:][:size], norm.Eps)
	}
	scale, scaleStrides := elements[T](in[1]), broadcastStrides(n.In[1].Shape, rank)
	shift, shiftStrides := []T{0}, make([]int, rank)
	if len(in) > 2 {
		shift, shiftStrides = elements[T](in[2]), broadcastStrides(n.In[2].Shape, rank)
	}
	walkRuns(n.Shape, [][]int{scaleStrides, shiftStrides}, func(start, size int, at, steps []int) {
		for i, v := range y[start:][:size] {
			y[start+i] = v*scale[at[0]+i*steps[0]] + shift[at[1]+i*steps[1]]
		}
	})
	return nil
}

// standardize sets y to x, shifted and scaled to a mean of 0 and a variance of 1.
func standardize[T float](y, x []T, eps float64) {
	var mean, squares float64
	for _, v := range x {
		mean += float64(v)
	}
	mean /= float64(len(x))
	for _, v := range x {
		squares += (float64(v) - mean) * (float64(v) - mean)
	}
	gain := 1 / math.Sqrt(squares/float64(len(x))+eps)
	for i, v := range x {
		y[i] = T((float64(v) - mean) * gain)
	}
}

func inferSoftmax(n *Node) error {
	if err := checkFloats(n, 1, 1); err != nil {
		return err
	}
	n.Shape = n.In[0].Shape
	_, err := axisOf(n)
	return err
}

// axisOf returns the axis of n's first operand that its Attr names.
func axisOf(n *Node) (int, error) {
	axis, err := attrOf[int](n)
	if err != nil {
		return 0, err
	}
	return normalAxis(axis, len(n.In[0].Shape))
}

// eachLine returns the evaluation that applies f along the axis that Attr names.
func eachLine[T float](f func(y, x []T)) evalFunc {
	return func(n *Node, out tensor.Tensor, in []tensor.Tensor) error {
		mapLines(out, in[0], n.Attr.(int), f)
		return nil
	}
}

// softmax sets y, which may be x.
func softmax[T float](y, x []T) {
	top, sum := slices.Max(x), 0.0
	for i, v := range x {
		e := math.Exp(float64(v - top))
		y[i], sum = T(e), sum+e
	}
	for i := range y {
		y[i] /= T(sum)
	}
}

func logSoftmax[T float](y, x []T) {
	top, sum := slices.Max(x), 0.0
	for _, v := range x {
		sum += math.Exp(float64(v - top))
	}
	logSum := T(math.Log(sum))
	for i, v := range x {
		y[i] = v - top - logSum
	}
}
