package passes

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// foldPad makes a Pad of zeros the padding of the Conv or AvgPool that reads it.
func foldPad(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.Conv && n.Op != graph.AvgPool {
		return nil
	}
	pad, w := n.In[0], n.Attr.(graph.Window)
	if pad.Op != graph.Pad || pad.Attr != "constant" || !equals(pad.In[2], 0) {
		return nil
	}
	before, after := pad.Pads()
	if slices.Min(slices.Concat(before, after)) < 0 || slices.Max(slices.Concat(before[:2], after[:2])) > 0 {
		return nil
	}
	if n.Op == graph.AvgPool {
		if !w.CountPad && slices.Max(slices.Concat(w.Before, w.After)) > 0 { // only some of the padding would count
			return nil
		}
		w.CountPad = true
	}
	for i := range w.Size {
		before[2+i] += w.Before[i]
		after[2+i] += w.After[i]
	}
	w.Before, w.After = before[2:], after[2:]
	folded := graph.Node{Op: n.Op, Attr: w, Name: n.Name, In: slices.Concat(pad.In[:1], n.In[1:])}
	// A pool that rounds up drops a last window that holds only its own padding.
	if folded.Infer() != nil || !slices.Equal(folded.Shape, n.Shape) {
		return nil
	}
	return r.Append(folded)
}

// meanAsPool turns a mean over all of an image's space into a pool. A rank of 3 is more often a sequence's, and stays.
func meanAsPool(r *rewriter, n *graph.Node) *graph.Node {
	if n.Op != graph.ReduceMean || !isFloat(n) {
		return nil
	}
	x := n.In[0]
	axes, _ := n.In[1].Ints()
	if len(x.Shape) < 4 || len(axes) != len(x.Shape)-2 || axes[0] != 2 || graph.Size(x.Shape) == 0 {
		return nil
	}
	return r.reshape(r.Add(graph.AdaptiveAvgPool, slices.Repeat([]int{1}, len(axes)), x), n.Shape...)
}
