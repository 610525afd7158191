// Package graph holds a traced model, and the passes that turn it into a program for inference or training.
// It knows nothing of memory layouts or devices.
package graph

import "slices"

// An Op is an operation. The comments give a node's inputs.
type Op uint8

// The operations. All but batch norm in training, and the gradients of parameters, treat each row of a batch alone.
const (
	Input      Op = iota
	Conv          // x. Its shape may leave out the last lines and columns. With a Norm, it applies that too.
	Linear        // x
	BatchNorm     // x
	LayerNorm     // x, a vector that it normalises a Span at a time
	MaxPool       // x
	AvgPool       // x. Without a Window, it is adaptive.
	Broadcast     // x, a single pixel
	ReLU          // x
	GELU          // x
	SiLU          // x
	Sigmoid       // x
	Tanh          // x
	Dropout       // x. Amount is the share to drop, and Span tells this layer's randomness from others'.
	Add           // x, y
	Mul           // x, y
	Concat        // any number, which it joins along the first axis
	Reshape       // x. It or its result is a vector.
	Softmax       // x, along the first axis
	LogSoftmax    // x, along the first axis

	// A loss records each row's loss. Its value is the gradient of their mean.
	CrossEntropy // scores. Amount is the label smoothing.
	NLL          // log probabilities
	MSE          // a vector

	// Each of these has the forward node as Of.
	ConvInputGrad      // grad
	LinearInputGrad    // grad
	BatchNormAgain     // x. It repeats the forward node, whose value then need not be kept.
	BatchNormSums      // grad, x, and if Of adds and rectifies, Of. Its value is grad from before the ReLU.
	BatchNormInputGrad // the BatchNormSums, x
	LayerNormInputGrad // grad, x
	MaxPoolGrad        // grad, the MaxPool
	AvgPoolGrad        // grad
	BroadcastGrad      // grad
	ReLUGrad           // grad, the ReLU
	ActivationGrad     // grad, x
	Slice              // grad, of which it takes the part from Span on
	SoftmaxGrad        // grad, the Softmax or LogSoftmax

	// These have no value. Each adds to the gradient of its Weight and Bias, as BatchNormSums does too.
	ConvWeightGrad      // grad, x
	LinearWeightGrad    // grad, x
	BiasGrad            // grad
	LayerNormWeightGrad // grad, x
)

// A Window is a square that slides over an image. Its elements lie Dilation apart.
type Window struct{ Size, Stride, Padding, Dilation int }

// Count returns how many places the window takes along a side of n pixels.
func (w Window) Count(n int) int {
	reach := (w.Size-1)*w.Dilation + 1
	if n+2*w.Padding < reach {
		return 0
	}
	return (n+2*w.Padding-reach)/w.Stride + 1
}

// Bin returns the pixels, among n along a side, that make pixel i of a pool's count, and what their sum is divided by.
func (w Window) Bin(i, count, n int) (lo, hi, divisor int) {
	if w.Size == 0 {
		lo, hi = i*n/count, ((i+1)*n+count-1)/count
		return lo, hi, hi - lo
	}
	lo = i*w.Stride - w.Padding
	return max(lo, 0), min(lo+w.Size, n), w.Size
}

// A Param is an array that training changes. Its name and shape are PyTorch's.
type Param struct {
	Name  string
	Shape []int
	Role  Role
}

// A Role says how a Param is used.
type Role uint8

// The roles.
const (
	Vector  Role = iota // element by element
	Matrix              // by a product: its axes are outputs, inputs and any window
	Running             // it is a statistic of the data, and has no gradient
)

// A Norm is a batch norm.
type Norm struct {
	Scale, Shift, Mean, Var *Param
	Eps, Momentum           float64
}

// A Node is one operation on a batch.
type Node struct {
	Op    Op
	Name  string // of its layer, or of the last before it
	In    []*Node
	Shape []int // of one row

	Window       Window
	Groups       int
	Weight, Bias *Param
	Norm         *Norm
	Amount       float64
	Span         int

	// A fused node adds its last input to its result, and then applies ReLU.
	Adds, ReLU bool
	// Fixed is whether a BatchNorm uses its running statistics, and leaves them alone.
	Fixed bool
	Of    *Node
}

// A Graph is a list of nodes in which each follows its inputs. The first is the Input.
type Graph struct {
	Nodes  []*Node
	Output *Node // nil in a program for training
}

// Append adds a node to the end of the graph.
func (g *Graph) Append(n Node) *Node {
	g.Nodes = append(g.Nodes, &n)
	return &n
}

// Users returns the nodes that read each node.
func (g *Graph) Users() map[*Node][]*Node {
	users := map[*Node][]*Node{}
	for _, n := range g.Nodes {
		for _, in := range n.In {
			users[in] = append(users[in], n)
		}
	}
	return users
}

// reach returns a copy of g that has only the Input and what output needs.
func (g *Graph) reach(output *Node) *Graph {
	needed := map[*Node]bool{g.Nodes[0]: true, output: true}
	for _, n := range slices.Backward(g.Nodes) {
		for _, in := range n.In {
			needed[in] = needed[in] || needed[n]
		}
	}
	out, copies := &Graph{}, map[*Node]*Node{}
	for _, n := range g.Nodes {
		if needed[n] {
			c := out.Append(*n)
			c.In = nil
			for _, in := range n.In {
				c.In = append(c.In, copies[in])
			}
			copies[n] = c
		}
	}
	out.Output = copies[output]
	return out
}

// Size returns the number of elements in a shape.
func Size(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}
