package lower

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A lowering turns a program's nodes into values. A node's shape is that of one row, so its value has another axis in
// front: the rows of the largest batch, or just one if the node is Shared or Summed.
type lowering struct {
	*builder
	weights arrays
	inputs  map[*graph.Node]*array
	maxRows int
	values  map[*graph.Node]*value // of the nodes lowered so far, but for leaves

	// badIndex, in a program that has indices, is positive for each row that has an index out of range.
	badIndex *value

	// Only a program for training has these.
	plan  *training
	norms map[*graph.Node]*norm
	grads map[*graph.Param]*value
}

// lowerAll records the operations of each node, in order.
func (l *lowering) lowerAll(nodes []*graph.Node) {
	l.values = map[*graph.Node]*value{}
	l.norms = map[*graph.Node]*norm{}
	l.grads = map[*graph.Param]*value{}
	for _, n := range nodes {
		if isLeaf(n) {
			continue
		}
		if y := rules[n.Op](l, n); y != nil {
			l.values[n] = l.applyFused(n, y.reshape(l.dimsOf(n)...))
		}
	}
}

func isLeaf(n *graph.Node) bool {
	return n.Op == graph.Input || n.Op == graph.Parameter || n.Op == graph.Constant
}

// valueOf returns a node's value. A leaf is read afresh, since a stage may have ended, or a running statistic changed.
func (l *lowering) valueOf(n *graph.Node) *value {
	switch n.Op {
	case graph.Input:
		return l.read(l.inputs[n])
	case graph.Parameter:
		return l.read(l.weights[n.Param()]).reshape(l.dimsOf(n)...)
	case graph.Constant:
		t, _ := n.Const()
		return l.constant(t).reshape(l.dimsOf(n)...)
	}
	return l.values[n]
}

// dimsOf returns the shape of a node's value.
func (l *lowering) dimsOf(n *graph.Node) []int { return batchOf(l.rowsOf(n), n) }

func (l *lowering) rowsOf(n *graph.Node) int {
	if n.Shared || n.Summed {
		return 1
	}
	return l.maxRows
}

// batchOf returns the shape of a batch of a node's rows.
func batchOf(rows int, n *graph.Node) []int { return append([]int{rows}, n.Shape...) }

// batchDims returns the shape of a node's value once its rows join the node's own first axis, as layers take it.
func (l *lowering) batchDims(n *graph.Node) []int {
	return append([]int{l.rowsOf(n) * n.Shape[0]}, n.Shape[1:]...)
}

// batch returns a node's value in the shape that batchDims gives.
func (l *lowering) batch(n *graph.Node) *value { return l.valueOf(n).reshape(l.batchDims(n)...) }

// weight returns a Shared node's value, in the node's own shape.
func (l *lowering) weight(n *graph.Node) *value { return l.valueOf(n).reshape(n.Shape...) }

// spread returns an operand's value, broadcast as in NumPy to the shape of n's.
func (l *lowering) spread(operand, n *graph.Node) *value {
	return l.valueOf(operand).stretch(l.dimsOf(n))
}

// onRows returns an operand's value, with as many rows as n's.
func (l *lowering) onRows(operand, n *graph.Node) *value {
	return l.valueOf(operand).stretch(batchOf(l.rowsOf(n), operand))
}

// applyFused applies to a node's own result, y, what has been fused into it.
func (l *lowering) applyFused(n *graph.Node, y *value) *value {
	f := n.Fused
	if f.Norm != nil {
		y = l.runningNorm(f.Norm).apply(y.reshape(l.batchDims(n)...)).reshape(y.dims()...)
	}
	if f.Scale != nil {
		y = y.mul(l.spread(f.Scale, n))
	}
	if f.Addend != nil {
		y = y.add(l.spread(f.Addend, n))
	}
	if f.Activation != nil {
		y = activate(f.Activation, y)
	}
	return y
}

// addGradient adds to a parameter's gradient, since a layer may be used more than once.
// It does nothing for a nil parameter, which is frozen or absent.
func (l *lowering) addGradient(p *graph.Param, grad *value) {
	if p == nil {
		return
	}
	grad = grad.reshape(p.Shape...)
	if l.grads[p] != nil {
		grad = l.grads[p].add(grad)
	}
	l.grads[p] = grad
	if !p.StandIn {
		l.write(l.plan.grads[p], grad)
	}
}

func trainedBy(n *graph.Node) graph.Trained { return n.Attr.(graph.Trained) }

// zeroPadding returns x with zeros in the rows that only pad the batch.
func (l *lowering) zeroPadding(x *value) *value {
	isReal := l.iota(dtypes.Float32, l.maxRows).binary(compute.Function.LessThan, l.read(l.plan.rows))
	byRow := x.matrix(x.shape.Size() / l.maxRows)
	return byRow.masked(isReal.broadcastLike(byRow, 0)).reshape(x.dims()...)
}

// channelSums adds along every axis but the channels.
func channelSums(x *value) *value { return x.sum(x.otherAxes(1)...) }

// afterRows returns the axes of a value that are some axes of its node.
func afterRows(axes ...int) []int {
	axes = slices.Clone(axes)
	for i := range axes {
		axes[i]++
	}
	return axes
}

// axesFrom returns the axes from first up to end.
func axesFrom(first, end int) (axes []int) {
	for axis := first; axis < end; axis++ {
		axes = append(axes, axis)
	}
	return axes
}
