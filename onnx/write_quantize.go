package onnx

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// quantize spells a Quantize or a Dequantize. ONNX has its scale and zero point as scalars, or as vectors and an axis.
func (e *exporter) quantize(n *graph.Node, in []string) {
	for i := 1; i < len(in); i++ {
		if len(n.In[i].Shape) > 1 && !e.flat[n.In[i]] {
			in[i] = e.op("Reshape", in[i], e.constant(tensor.Of([]int64{-1}))).out()
		}
	}
	added := e.op(string(n.Op)+"Linear", in...)
	if axis := n.ScaleAxis(); axis >= 0 {
		added.with("axis", axis)
	}
	if n.In[2].DType.Size() == 2 {
		e.opset = wideQuantizeOpset
	}
}

// wideQuantizeOpset is the first that quantizes to 16 bits.
const wideQuantizeOpset = 21

// flatConstants finds the Constants of several axes that serve only as scales and zero points. They are written as
// vectors, since other programs find an integer layer only where those are constants.
func flatConstants(g *graph.Graph) map[*graph.Node]bool {
	flat := map[*graph.Node]bool{}
	for n, users := range g.Users() {
		otherUse := func(user *graph.Node) bool {
			return user.Op != graph.Quantize && user.Op != graph.Dequantize || user.In[0] == n
		}
		flat[n] = n.Op == graph.Constant && len(n.Shape) > 1 && !slices.ContainsFunc(users, otherUse) && !g.IsOutput(n)
	}
	return flat
}
