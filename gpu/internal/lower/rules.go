package lower

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gomlx/compute"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A rule records one node, and returns its elements in order, in any shape. It returns nil for a node with no value.
type rule func(l *lowering, n *graph.Node) *value

// rules has each operation that runs here, but for the leaves. The activations and the pairs add themselves.
var rules = map[graph.Op]rule{
	graph.Reshape:   func(l *lowering, n *graph.Node) *value { return l.valueOf(n.In[0]) },
	graph.Expand:    func(l *lowering, n *graph.Node) *value { return l.spread(n.In[0], n) },
	graph.Transpose: (*lowering).transpose,
	graph.Concat:    (*lowering).concat,
	graph.Slice:     (*lowering).slice,
	graph.Pad:       (*lowering).pad,
	graph.Tile:      (*lowering).tile,
	graph.Cast:      (*lowering).cast,
	graph.Where:     (*lowering).where,
	graph.Dropout:   (*lowering).dropout,

	graph.Gather:          (*lowering).gather,
	graph.GatherElements:  (*lowering).gather,
	graph.GatherND:        (*lowering).gather,
	graph.ScatterElements: (*lowering).scatter,
	graph.ScatterND:       (*lowering).scatter,

	graph.ReduceSum:  reduction(compute.Function.ReduceSum),
	graph.ReduceMin:  reduction(compute.Function.ReduceMin),
	graph.ReduceMax:  reduction(compute.Function.ReduceMax),
	graph.ReduceMean: (*lowering).reduceMean,
	graph.CumSum:     (*lowering).cumSum,
	graph.Softmax:    (*lowering).softmax,
	graph.LogSoftmax: (*lowering).softmax,

	graph.Linear:          (*lowering).linear,
	graph.MatMul:          (*lowering).matMul,
	graph.Attention:       (*lowering).attention,
	graph.Conv:            (*lowering).conv,
	graph.ConvTranspose:   (*lowering).convTranspose,
	graph.MaxPool:         (*lowering).maxPool,
	graph.AvgPool:         (*lowering).avgPool,
	graph.AdaptiveAvgPool: (*lowering).avgPool,
	graph.Resize:          (*lowering).resize,
	graph.BatchNorm:       (*lowering).batchNorm,
	graph.LayerNorm:       (*lowering).layerNorm,

	graph.CrossEntropy: (*lowering).loss,
	graph.NLL:          (*lowering).loss,
	graph.MSE:          (*lowering).loss,
	graph.BCE:          (*lowering).loss,

	graph.ConvInputGrad:      (*lowering).convInputGrad,
	graph.ConvWeightGrad:     (*lowering).convWeightGrad,
	graph.LinearInputGrad:    (*lowering).linearInputGrad,
	graph.LinearWeightGrad:   (*lowering).linearWeightGrad,
	graph.BiasGrad:           (*lowering).biasGrad,
	graph.BatchNormAgain:     (*lowering).batchNormAgain,
	graph.BatchNormSums:      (*lowering).batchNormSums,
	graph.BatchNormInputGrad: (*lowering).batchNormInputGrad,
	graph.LayerNormGrad:      (*lowering).layerNormGrad,
	graph.AttentionGrad:      (*lowering).attentionGrad,
	graph.MaxPoolGrad:        (*lowering).maxPoolGrad,
	graph.AvgPoolGrad:        (*lowering).avgPoolGrad,
	graph.SoftmaxGrad:        (*lowering).softmaxGrad,
	graph.ReLUGrad:           (*lowering).reluGrad,
	graph.ActivationGrad:     (*lowering).activationGrad,
	graph.GatherGrad:         (*lowering).gatherGrad,
	graph.SumRows:            (*lowering).sumRows,
	graph.StandInGrad:        (*lowering).standInGrad,
	graph.ParamGrad:          (*lowering).paramGrad,
}

// These operations also take integers, or bools. The rest take only float32.
var (
	moves = []graph.Op{
		graph.Reshape, graph.Expand, graph.Transpose, graph.Concat, graph.Slice, graph.Tile, graph.Pad,
		graph.Gather, graph.GatherElements, graph.GatherND,
	}
	onIntegers = append([]graph.Op{
		graph.Cast, graph.Where, graph.Add, graph.Sub, graph.Mul, graph.Min, graph.Max,
		graph.Equal, graph.Less, graph.LessEqual, graph.CumSum,
	}, moves...)
	onBools = append([]graph.Op{graph.Cast, graph.Where, graph.Not, graph.And, graph.Or, graph.Xor}, moves...)
)

// checkProgram returns an error that names every operation, or form of one, that does not run here.
func checkProgram(g *graph.Graph) error {
	missing := map[string]bool{}
	for _, n := range g.Nodes {
		if lack := lackOf(n); lack != "" {
			missing[lack] = true
		}
	}
	if len(missing) == 0 {
		return nil
	}
	list := strings.Join(slices.Sorted(maps.Keys(missing)), ", ")
	return fmt.Errorf("only the CPU runs this model, since the GPU executor lacks %s", list)
}

// lackOf names what keeps a node from running here, or returns "".
func lackOf(n *graph.Node) string {
	if n.Integer != nil {
		return fmt.Sprint(n.Op, " in 8 bits")
	}
	if _, known := deviceTypes[n.DType]; !known && n.DType != 0 {
		return fmt.Sprint("values of ", n.DType)
	}
	if isLeaf(n) || n.Op == graph.StandInGrad {
		return ""
	}
	if rules[n.Op] == nil {
		return string(n.Op)
	}
	if form := missingForm(n); form != "" {
		return fmt.Sprint(n.Op, " ", form)
	}
	return ""
}

// missingForm says how a node goes beyond what its rule covers, or returns "".
func missingForm(n *graph.Node) string {
	dtype := n.In[0].DType
	switch {
	case dtype == tensor.Bool && !slices.Contains(onBools, n.Op),
		(dtype == tensor.I32 || dtype == tensor.I64) && !slices.Contains(onIntegers, n.Op):
		return fmt.Sprint("of ", dtype)
	case graph.Size(n.Shape) == 0 || graph.Size(n.In[0].Shape) == 0:
		return "of no elements"
	}

	switch n.Op {
	case graph.Conv, graph.ConvTranspose, graph.Linear, graph.BatchNorm, graph.Pad:
		if slices.ContainsFunc(n.In[1:], func(in *graph.Node) bool { return !in.Shared }) {
			return "with weights that depend on the inputs"
		}
	}
	switch n.Op {
	case graph.CumSum:
		_, known := n.In[1].Ints()
		return when(!known, "along an axis that is no constant of int64")
	case graph.GatherND:
		return when(n.Attr != 0, "with shared axes")
	case graph.ScatterElements, graph.ScatterND:
		return when(n.Attr.(graph.Scatter).Combine == graph.Mul, "that multiplies")
	case graph.Resize:
		aspect := n.Attr.(graph.Sampling).Aspect
		return when(len(n.In) > 2 || aspect != "" && aspect != "stretch", "of a region, or that keeps proportions")
	case graph.BatchNorm:
		return when(!n.Attr.(graph.Norm).Fixed && (n.Shared || n.Shape[0] != 1), "trained over anything but rows")
	case graph.MaxPoolGrad:
		return when(slices.Max(n.Of.Attr.(graph.Window).Dilation) > 1, "with dilation")
	}
	return ""
}

// when returns text if a condition holds, and else "".
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
