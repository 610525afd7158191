package passes

import (
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// maxSharedBytes is the size of the largest Constants that are compared.
const maxSharedBytes = 4096

// sharing returns a rule that merges the nodes that compute the same, such as the mask of each layer of an encoder.
func sharing() rule {
	seen := map[string]*graph.Node{}
	return func(r *rewriter, n *graph.Node) *graph.Node {
		key := fmt.Appendf(nil, "%s %v %v", n.Op, n.DType, n.Shape)
		t, isConstant := n.Const()
		switch {
		case n.Op == graph.BatchNorm: // in training, each one updates the running statistics
			return nil
		case !isConstant:
			key = fmt.Appendf(key, "%#v", n.Attr)
		case len(t.Bytes()) <= maxSharedBytes:
			key = append(key, t.Bytes()...)
		default:
			return nil
		}
		for _, in := range n.In {
			key = fmt.Appendf(key, " %p", in)
		}
		if seen[string(key)] == nil {
			seen[string(key)] = r.Append(*n)
		}
		return seen[string(key)]
	}
}
