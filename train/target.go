package train

import (
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// targetName is the tensor of a sample that a model's output is compared with.
const targetName = "target"

// A target says what that tensor must be.
type target struct {
	loss   nn.Loss
	output string // its name
	shape  []int  // of one row of the output
}

// fit takes the shape from an output for one row, unless that does not suit the loss.
func (t *target) fit(name string, output tensor.Tensor) error {
	shape := output.Shape()
	if output.DType() != tensor.F32 || len(shape) == 0 || shape[0] != 1 || output.Len() == 0 {
		return fmt.Errorf("a loss needs a row of float32 from each sample, and output %q is %v for this one", name, output)
	}
	t.output, t.shape = name, shape[1:]
	if t.loss.TakesLabels() && (len(t.shape) != 1 || t.shape[0] < 2) {
		return fmt.Errorf("%v needs a score for each of two or more classes, and a row of output %q has shape %v: "+
			"for other outputs, use the loss MSE or BCE", t.loss, name, t.shape)
	}
	return nil
}

// words returns the room that a sample's target takes in a row. A label takes none.
func (t *target) words() int {
	if t.loss.TakesLabels() {
		return 0
	}
	return graph.Size(t.shape)
}

// read checks a sample's target. It returns it if it is a label, and else writes it to dst.
func (t *target) read(x tensor.Tensor, dst []float32) (label int, err error) {
	isScalar := x.Len() == 1 && (x.HasShape() || x.HasShape(1))
	if t.loss.TakesLabels() {
		if !isScalar {
			return 0, fmt.Errorf("the target of %v must be the number of a class, found %v", t.loss, x)
		}
		class := element(x, 0)
		if !(class >= 0 && class < float64(t.shape[0])) || class != math.Trunc(class) {
			return 0, fmt.Errorf("its label is %v, and the model has %d classes, from 0", class, t.shape[0])
		}
		return int(class), nil
	}

	if x.Len() != len(dst) || !isScalar && !x.HasShape(t.shape...) {
		return 0, fmt.Errorf("the target must have the shape of output %q, %v, found %v", t.output, t.shape, x)
	}
	for i := range dst {
		dst[i] = float32(element(x, i))
		if !isFinite(float64(dst[i])) {
			return 0, fmt.Errorf("element %d of the target is %v", i, dst[i])
		}
		if t.loss == nn.BCE && (dst[i] < 0 || dst[i] > 1) {
			return 0, fmt.Errorf("element %d of the target is %v, and BCE's are from 0 to 1", i, dst[i])
		}
	}
	return 0, nil
}

// element returns element i of a tensor of any valid type.
func element(x tensor.Tensor, i int) float64 {
	switch x.DType() {
	case tensor.F32:
		return float64(valueAt[float32](x, i))
	case tensor.F64:
		return valueAt[float64](x, i)
	case tensor.F16:
		return float64(valueAt[tensor.Float16](x, i).Float32())
	case tensor.BF16:
		return float64(valueAt[tensor.BFloat16](x, i).Float32())
	case tensor.I8:
		return float64(valueAt[int8](x, i))
	case tensor.I16:
		return float64(valueAt[int16](x, i))
	case tensor.I32:
		return float64(valueAt[int32](x, i))
	case tensor.I64:
		return float64(valueAt[int64](x, i))
	case tensor.U16:
		return float64(valueAt[uint16](x, i))
	case tensor.U32:
		return float64(valueAt[uint32](x, i))
	case tensor.U64:
		return float64(valueAt[uint64](x, i))
	}
	return float64(x.Bytes()[i]) // a byte or a bool
}

func valueAt[T tensor.Element](x tensor.Tensor, i int) T {
	values, _ := tensor.Values[T](x) // the caller knows the type
	return values[i]
}
