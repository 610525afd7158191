package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// storedBytes returns memory for a value of any type, whose rows are dense and follow each other with no gap.
func (c *compiler) storedBytes(n *graph.Node) *view {
	if hasBytes(n) {
		return c.stored(denseLayout(n.Bytes()).ofBytes()).denseView(n.Shape)
	}
	return c.stored(denseLayout(ceilDiv(n.Bytes(), 4))).denseView(n.Shape)
}

// plainOperand returns a function that gives the bytes of a row of an operand, in PyTorch's order.
func (c *compiler) plainOperand(n *graph.Node) func(row int) []byte {
	size := n.Bytes()
	if t, ok := n.Const(); ok {
		return func(int) []byte { return t.Bytes() }
	}
	if n.Shared {
		data := executor.Bytes(c.weight(n).data)
		return func(int) []byte { return data[:size] }
	}
	x := c.view(n)
	if hasBytes(n) {
		x = c.dense(x)
		return func(row int) []byte { return x.byteRow(row)[:size] }
	}
	if !hasFloats(n) {
		return func(row int) []byte { return executor.Bytes(x.of.from(0))[row*size:][:size] }
	}
	x = c.dense(x)
	return func(row int) []byte { return executor.Bytes(x.row(row))[:size] }
}

// plain applies a node's plain evaluation to each row. Unlike other steps, it allocates.
func (c *compiler) plain(n *graph.Node) *view {
	if n.Op == graph.Reshape && !hasFloats(n) {
		return c.view(n.In[0]).of.denseView(n.Shape)
	}
	c.fellBack[n] = true
	var operands []func(row int) []byte
	reads := n.Reads()
	for _, in := range reads {
		operands = append(operands, c.plainOperand(in))
	}
	out, size := c.storedBytes(n), n.Bytes()
	if size == 0 {
		return out
	}
	c.addUnits(func(rows int) int { return rows }, plainCost*graph.Size(n.Shape), func(_, row int) {
		in := make([]tensor.Tensor, len(operands))
		for i, operand := range operands {
			in[i] = tensorOf(reads[i], operand(row))
		}
		dst := executor.Bytes(out.of.from(0))[row*size:][:size]
		clear(dst)
		if err := n.EvalInto(tensorOf(n, dst), in); err != nil {
			c.failure.CompareAndSwap(nil, new(err))
		}
	})
	return out
}

// tensorOf returns the value of a node that lies in data, which has its size and is aligned.
func tensorOf(n *graph.Node, data []byte) tensor.Tensor {
	t, _ := tensor.FromBytes(n.DType, n.Shape, data)
	return t
}
