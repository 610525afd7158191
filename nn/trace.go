package nn

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/tensor"
)

// layerParams are the name and parameters of one layer.
type layerParams struct {
	path    string // of fields from the model, such as "layer1.0.conv1"; empty if the layer is the whole model
	name    string // for errors and profiles: the path, or if that is empty, the layer's type
	weights []weight
	builder *graph.Builder
}

// node returns the node of the layer's weight of a name such as "bias", or nil if it has none.
func (p *layerParams) node(name string) *graph.Node {
	for i := range p.weights {
		if w := &p.weights[i]; w.Name == joinPath(p.path, name) {
			return p.builder.Param(&w.Param)
		}
	}
	return nil
}

// nodes returns the nodes of all the layer's weights, in the order of their declaration.
func (p *layerParams) nodes() (nodes []*graph.Node) {
	for i := range p.weights {
		nodes = append(nodes, p.builder.Param(&p.weights[i].Param))
	}
	return nodes
}

// A trace records one call of a model's Forward.
type trace struct {
	builder   graph.Builder
	layers    map[layer]*layerParams
	all       []*layerParams // as declared
	used      []*layerParams // in order of first use
	lastLayer string         // the name of the last layer entered, which later nodes and errors take
	err       error          // the first

	// stream counts the steps so far, and tells each dropout's randomness from the others'. A run that is resumed
	// must draw the same masks, so how each method counts is fixed for good, whatever nodes it appends.
	stream int
}

// traceModel finds a model's layers by reflection, and records the graph that its Forward makes of an input.
func traceModel(m Module, input []int) (*trace, error) {
	if err := checkShape("the input", input); err != nil {
		return nil, err
	}
	if v := reflect.ValueOf(m); m == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the model is nil")
	}
	t := &trace{layers: map[layer]*layerParams{}, stream: 1}
	if err := t.walk(reflect.ValueOf(m), "", map[any]bool{}); err != nil {
		return nil, err
	}

	in := t.builder.Input("input", tensor.F32, append([]int{graph.Unknown}, input...), batchSymbols(len(input)))
	out := m.Forward(Value{trace: t, node: in}).batched()
	if t.err != nil {
		return nil, t.err
	}
	if out.trace != t {
		return nil, errors.New("the model's Forward returned a value that does not come from its input")
	}
	t.builder.Output("output", out.node, batchSymbols(len(out.Shape())))

	// As in PyTorch, a layer that Forward never calls has weights all the same.
	for _, p := range t.all {
		t.use(p)
	}
	t.builder.Params = nil
	for _, p := range t.used {
		for i := range p.weights {
			t.builder.Params = append(t.builder.Params, &p.weights[i].Param)
		}
	}
	t.builder.Prune()
	return t, nil
}

// batchSymbols names the sizes of a batch whose rows have some axes.
func batchSymbols(axes int) []string { return append([]string{"batch"}, make([]string, axes)...) }

// checkShape returns an error, which begins with what, if a shape is empty or too large.
func checkShape(what string, shape []int) error {
	size, err := tensor.ByteSize(tensor.U8, shape)
	if err != nil || len(shape) == 0 || size == 0 || size > graph.MaxElements {
		return fmt.Errorf("%s has shape %v: expected sizes of at least 1, and at most %d elements",
			what, shape, graph.MaxElements)
	}
	return nil
}

// enter begins a layer's Forward, and returns its parameters. It returns false after an error, which it records itself
// if the layer is no part of the model.
func (x Value) enter(l layer) (*layerParams, bool) {
	if x.node == nil {
		return nil, false
	}
	p := x.trace.layers[l]
	if p == nil {
		kind := reflect.TypeOf(l).Elem().Name()
		x.failOp(kind, "the layer is nil, or is not an exported or tagged field of the model")
		return nil, false
	}
	x.trace.use(p)
	x.trace.lastLayer = p.name
	return p, true
}

// use adds a layer to those used, unless it is there.
func (t *trace) use(p *layerParams) {
	if !slices.Contains(t.used, p) {
		t.used = append(t.used, p)
	}
}

// joinPath joins two parts of a name with a dot. Either may be empty.
func joinPath(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

// walk declares the layers within v, whose own name is path. seen has a pointer to each struct visited, so that cycles
// end, and a layer that two fields share takes the first name.
func (t *trace) walk(v reflect.Value, path string, seen map[any]bool) error {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return t.walk(v.Elem(), path, seen)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if err := t.walk(v.Index(i), joinPath(path, strconv.Itoa(i)), seen); err != nil {
				return err
			}
		}
	case reflect.Struct:
		return t.walkStruct(v, path, seen)
	}
	return nil
}

// walkStruct declares v if it is a layer, and else walks its fields, by the rules of [Module].
func (t *trace) walkStruct(v reflect.Value, path string, seen map[any]bool) error {
	if v.CanAddr() {
		pointer := reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface() // reaches unexported fields too
		if seen[pointer] {
			return nil
		}
		seen[pointer] = true
		// A struct that embeds a layer has its methods, but is not one.
		if l, ok := pointer.(layer); ok && v.Type().PkgPath() == reflect.TypeFor[Net]().PkgPath() {
			return t.declare(l, path)
		}
	}

	for field, value := range v.Fields() {
		name, tagged := field.Tag.Lookup("nn")
		if name == "-" || !tagged && !field.IsExported() && !field.Anonymous {
			continue
		}
		if !tagged && !field.Anonymous {
			name = strings.ToLower(field.Name)
		}
		if err := t.walk(value, joinPath(path, name), seen); err != nil {
			return err
		}
	}
	return nil
}

// declare records a layer, and gives its weights their full names.
func (t *trace) declare(l layer, path string) error {
	p := &layerParams{path: path, name: cmp.Or(path, reflect.TypeOf(l).Elem().Name()), builder: &t.builder}
	if slices.ContainsFunc(t.all, func(other *layerParams) bool { return other.path == path }) {
		return fmt.Errorf("two layers are named %q", path)
	}
	declared, frozen := l.weights()
	p.weights = declared
	for i := range p.weights {
		w := &p.weights[i]
		w.Name = joinPath(path, w.Name)
		w.Shape = slices.Clone(w.Shape)
		w.Frozen = frozen
		if err := checkShape(w.Name, w.Shape); err != nil {
			return err
		}
	}
	t.layers[l] = p
	t.all = append(t.all, p)
	return nil
}
