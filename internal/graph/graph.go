// Package graph holds a traced model, and the passes that turn it into a program for inference or training.
// It knows nothing of memory layouts or devices.
package graph

import "slices"

// An Op is an operation. The comments give a node's inputs.
type Op uint8

// The operations. All but the gradients of parameters treat each row of a batch alone.
const (
	Input        Op = iota
	Conv            // x. Its shape may leave out the last lines and columns.
	Linear          // x
	MaxPool         // x
	ReLU            // x
	Add             // x, y
	Reshape         // x
	LogSoftmax      // x
	CrossEntropy    // scores. It records each row's loss, and its value is the softmax.

	ConvInputGrad    // grad
	LinearInputGrad  // grad
	MaxPoolGrad      // grad, the MaxPool
	ReLUGrad         // grad, the ReLU
	LogSoftmaxGrad   // grad, the LogSoftmax
	CrossEntropyGrad // the CrossEntropy

	// These have no value. Each adds to the gradient of its Weight or Bias.
	ConvWeightGrad   // grad, x
	LinearWeightGrad // grad, x
	BiasGrad         // grad
)

// A Window is a square that slides over an image.
type Window struct{ Size, Stride, Padding int }

// Count returns how many places the window takes along a side of n pixels.
func (w Window) Count(n int) int {
	if n+2*w.Padding < w.Size {
		return 0
	}
	return (n+2*w.Padding-w.Size)/w.Stride + 1
}

// A Param is an array that training changes. Its name and shape are PyTorch's.
type Param struct {
	Name  string
	Shape []int
}

// A Node is one operation on a batch.
type Node struct {
	Op           Op
	In           []*Node
	Shape        []int // of one row
	Window       Window
	Weight, Bias *Param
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
