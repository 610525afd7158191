package onnx

// A model folder stores its graph as standard ONNX, whose weights are external data in the folder's safetensors file.
// Other programs run it as it is. Its metadata holds what ONNX cannot say, so that it comes back as the very same
// graph, which trains to the same bytes.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

func init() {
	link.EncodeStored = encodeStored
	link.DecodeStored = decodeStored
	register(map[string]operator{"gaggle.Original": restore})
}

const (
	storedIR    = 10                // the first in which nodes and tensors have metadata
	paramKey    = "gaggle.param"    // of an initializer: "trained" or "frozen"
	originalKey = "gaggle.original" // of a node: an original, as JSON
)

// An original is an operation that ONNX lacks, or whose settings it would round.
// It is recorded on the last of the nodes that spell it.
type original struct {
	Op       graph.Op `json:"op"`
	Operands []string `json:"operands"`
	Nodes    int      `json:"nodes"` // how many spell it

	Share    float64 `json:"share,omitempty"`
	Stream   int     `json:"stream,omitempty"`
	Eps      float64 `json:"eps,omitempty"`
	Axis     int     `json:"axis,omitempty"`
	Momentum float64 `json:"momentum,omitempty"`
	Scale    float64 `json:"scale,omitempty"`
	Size     []int   `json:"size,omitempty"`
}

// originalOf returns the record of an operation, and whether it needs one.
func originalOf(n *graph.Node) (original, bool) {
	o := original{Op: n.Op}
	switch n.Op {
	case graph.Linear, graph.SiLU:
	case graph.Dropout:
		drop := n.Attr.(graph.Drop)
		o.Share, o.Stream = drop.Share, drop.Stream
	case graph.BatchNorm, graph.LayerNorm:
		norm := n.Attr.(graph.Norm)
		o.Eps, o.Axis, o.Momentum = norm.Eps, norm.Axis, norm.Momentum
	case graph.Attention:
		o.Scale = n.Attr.(float64)
	case graph.AdaptiveAvgPool:
		o.Size = n.Attr.([]int)
	default:
		return o, false
	}
	return o, true
}

// restore is the operator that takes the place of an original's nodes.
func restore(c *call) *graph.Node {
	var o original
	c.check(json.Unmarshal([]byte(valueOf(c.attribute(originalKey, proto.String).String)), &o))
	var attr any
	switch o.Op {
	case graph.Linear, graph.SiLU:
	case graph.Dropout:
		attr = graph.Drop{Share: o.Share, Stream: o.Stream}
	case graph.BatchNorm, graph.LayerNorm:
		attr = graph.Norm{Eps: o.Eps, Axis: o.Axis, Momentum: o.Momentum}
	case graph.Attention:
		attr = o.Scale
	case graph.AdaptiveAvgPool:
		attr = o.Size
	default:
		c.fail("the operation %.40q is not supported", o.Op)
	}
	return c.op(o.Op, attr, c.all()...)
}

func encodeStored(g *graph.Graph, weightsFile string, offsets map[string]int) ([]byte, error) {
	e := newExporter(g)
	e.spelled = func(n *graph.Node, nodes []proto.Node) error {
		o, needed := originalOf(n)
		if !needed {
			return nil
		}
		o.Operands, o.Nodes = e.operands(n), len(nodes)
		text, err := json.Marshal(o)
		nodes[len(nodes)-1].Metadata = []proto.Entry{{Key: originalKey, Value: string(text)}}
		return err
	}
	file, err := e.export()
	if err != nil {
		return nil, err
	}
	file.IRVersion = storedIR
	for _, p := range g.Params {
		t := proto.Tensor{Name: p.Name, DataType: proto.DataTypeOf(tensor.F32), Dims: int64s(p.Shape)}
		referTo(&t, weightsFile, offsets[p.Name], graph.Size(p.Shape)*tensor.F32.Size())
		t.Metadata = []proto.Entry{{Key: paramKey, Value: "trained"}}
		if p.Frozen {
			t.Metadata[0].Value = "frozen"
		}
		file.Graph.Initializers = append(file.Graph.Initializers, t)
	}
	pieces, size := proto.Encode(file)
	if size > maxMessageSize {
		return nil, errTooLarge
	}
	return bytes.Join(pieces, nil), nil
}

func decodeStored(data []byte, weights map[string]tensor.Tensor) (*graph.Graph, error) {
	var file proto.Model
	if err := proto.Decode(data, &file); err != nil {
		return nil, fmt.Errorf("damaged: %w", err)
	}
	if file.Graph == nil {
		return nil, errors.New("damaged: it has no graph")
	}
	var err error
	file.Graph.Nodes, err = collapse(file.Graph.Nodes)
	if err != nil {
		return nil, fmt.Errorf("damaged: %w", err)
	}
	for _, t := range file.Graph.Initializers {
		if found, ok := weights[t.Name]; !ok || !slices.Equal(found.Shape(), t.Shape()) {
			return nil, fmt.Errorf("the weights have no %s of shape %v", t.Name, t.Shape())
		}
	}
	g, _, err := importGraph(&file, func(t *proto.Tensor) (tensor.Tensor, error) {
		if found, ok := weights[t.Name]; ok && t.Location == proto.LocationExternal {
			return found, nil
		}
		return t.Value()
	})
	if err != nil {
		return nil, err
	}
	g.Params = storedParams(file.Graph.Initializers, g.Params)
	return g, nil
}

// collapse gives each node its layer's name again, and puts one node in the place of those that spell an original.
func collapse(nodes []proto.Node) ([]proto.Node, error) {
	var kept []proto.Node
	for _, n := range nodes {
		n.Name = n.Name[:max(strings.LastIndexByte(n.Name, '/'), 0)]
		text, recorded := proto.Map(n.Metadata)[originalKey]
		if !recorded {
			kept = append(kept, n)
			continue
		}
		var o original
		if err := json.Unmarshal([]byte(text), &o); err != nil {
			return nil, err
		}
		if o.Nodes < 1 || o.Nodes > len(kept)+1 {
			return nil, fmt.Errorf("an operation is said to take %d of %d nodes", o.Nodes, len(kept)+1)
		}
		n.Domain, n.Op, n.Inputs = "gaggle", "Original", o.Operands
		n.Attributes = []proto.Attribute{{Name: originalKey, Kind: proto.String, String: &text}}
		kept = append(kept[:len(kept)+1-o.Nodes], n)
	}
	return kept, nil
}

// storedParams returns a parameter for each initializer, in their order. The graph reads only those that are used.
func storedParams(initializers []proto.Tensor, used []*graph.Param) []*graph.Param {
	byName := map[string]*graph.Param{}
	for _, p := range used {
		byName[p.Name] = p
	}
	params := make([]*graph.Param, len(initializers))
	for i, t := range initializers {
		params[i] = byName[t.Name]
		if params[i] == nil {
			params[i] = &graph.Param{Name: t.Name, Shape: t.Shape()}
		}
		params[i].Frozen = proto.Map(t.Metadata)[paramKey] == "frozen"
	}
	return params
}
