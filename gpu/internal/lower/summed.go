package lower

// This file has the steps by which gradients reach parameters that are no layer's own weights.

import "github.com/gaggle-ml/gaggle/internal/engine/graph"

func (l *lowering) sumRows(n *graph.Node) *value { return l.zeroPadding(l.valueOf(n.In[0])).sum(0) }

func (l *lowering) standInGrad(n *graph.Node) *value { return l.grads[n.Attr.(*graph.Param)] }

func (l *lowering) paramGrad(n *graph.Node) *value {
	l.addGradient(trainedBy(n).Weight, l.valueOf(n.In[0]))
	return nil
}
