package onnx

import (
	"maps"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
)

// An operator spells one of ONNX's in the graph's operations. It returns the first output, and sets any others in the
// call's results. An input or an attribute that it does not read is refused.
type operator func(c *call) *graph.Node

// operators holds them all, by [operatorName]. Each op_*.go file adds its own.
var operators = map[string]operator{}

func register(more map[string]operator) { maps.Copy(operators, more) }

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// operatorName returns a name such as "Conv", or outside the standard's domain, "ai.onnx.ml.Scaler".
func operatorName(n *proto.Node) string {
	if isStandard(n.Domain) {
		return n.Op
	}
	return n.Domain + "." + n.Op
}

// checkOperators refuses a graph that uses unknown operators, even in its branches and functions, and lists them all.
func (im *importer) checkOperators(g *proto.Graph) {
	missing := map[string]bool{}
	called := map[*proto.Function]bool{}
	for lists := [][]proto.Node{g.Nodes}; len(lists) > 0; lists = lists[1:] {
		for _, n := range lists[0] {
			switch f := im.functions[calledName(&n)]; {
			case f == nil && operators[operatorName(&n)] == nil:
				missing[operatorName(&n)] = true
			case f != nil && !called[f]:
				called[f] = true
				lists = append(lists, f.Nodes)
			}
			for _, a := range n.Attributes {
				if a.Graph != nil {
					lists = append(lists, a.Graph.Nodes)
				}
			}
		}
	}
	if len(missing) > 0 {
		im.fail("these operators are not supported: %s", strings.Join(slices.Sorted(maps.Keys(missing)), ", "))
	}
}
