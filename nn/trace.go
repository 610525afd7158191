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

// maxElements bounds a weight, and a row of any value. Kernels hold offsets in 32 bits.
const maxElements = 1 << 28

// layerParams are the name and parameters of one layer.
type layerParams struct {
	path, name string // they differ if the layer is the whole model
	weights    []weight
	frozen     bool
	batches    int64 // on which a batch norm has been trained
}

// param returns nil if the layer has no such weight.
func (p *layerParams) param(name string) *graph.Param {
	for i := range p.weights {
		if w := &p.weights[i]; w.Name == join(p.path, name) {
			return &w.Param
		}
	}
	return nil
}

// counter returns the name that PyTorch gives to batches, or "" if the layer is not a batch norm.
func (p *layerParams) counter() string {
	if p.param("running_mean") == nil {
		return ""
	}
	return join(p.path, "num_batches_tracked")
}

// A trace records one call of a model's Forward.
type trace struct {
	graph  graph.Graph
	layers map[layer]*layerParams
	all    []*layerParams // as declared
	used   []*layerParams // in order of first use
	latest string         // the name of the last layer entered
	err    error
}

func traceModel(m Module, input []int) (*trace, error) {
	if err := checkShape("the input", input); err != nil {
		return nil, err
	}
	if v := reflect.ValueOf(m); m == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("the model is nil")
	}
	t := &trace{layers: map[layer]*layerParams{}}
	if err := t.walk(reflect.ValueOf(m), "", map[any]bool{}); err != nil {
		return nil, err
	}
	out := m.Forward(Value{t, t.graph.Append(graph.Node{Op: graph.Input, Name: "input", Shape: slices.Clone(input)})})
	if t.err != nil {
		return nil, t.err
	}
	if out.trace != t {
		return nil, errors.New("the model's Forward returned a value that does not come from its input")
	}
	t.graph.Output = out.node
	for _, p := range t.all {
		t.use(p)
	}
	return t, nil
}

func checkShape(what string, shape []int) error {
	size, err := tensor.ByteSize(tensor.U8, shape)
	if err != nil || len(shape) == 0 || size == 0 || size > maxElements {
		return fmt.Errorf("%s has shape %v: expected sizes of at least 1, and at most %d elements", what, shape, maxElements)
	}
	return nil
}

// enter returns a layer's parameters, unless there has been an error.
func (x Value) enter(l layer) (*layerParams, bool) {
	if x.node == nil {
		return nil, false
	}
	p := x.trace.layers[l]
	if p == nil {
		x.failOp(reflect.TypeOf(l).Elem().Name(), "the layer is nil, or is not an exported or tagged field of the model")
		return nil, false
	}
	x.trace.use(p)
	x.trace.latest = p.name
	return p, true
}

func (t *trace) use(p *layerParams) {
	if !slices.Contains(t.used, p) {
		t.used = append(t.used, p)
	}
}

func join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

// walk names the layers within v.
func (t *trace) walk(v reflect.Value, path string, seen map[any]bool) error {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return t.walk(v.Elem(), path, seen)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if err := t.walk(v.Index(i), join(path, strconv.Itoa(i)), seen); err != nil {
				return err
			}
		}
	case reflect.Struct:
		return t.walkStruct(v, path, seen)
	}
	return nil
}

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
		if err := t.walk(value, join(path, name), seen); err != nil {
			return err
		}
	}
	return nil
}

func (t *trace) declare(l layer, path string) error {
	p := &layerParams{path: path, name: cmp.Or(path, reflect.TypeOf(l).Elem().Name())}
	if slices.ContainsFunc(t.all, func(other *layerParams) bool { return other.path == path }) {
		return fmt.Errorf("two layers are named %q", path)
	}
	p.weights, p.frozen = l.weights()
	for i := range p.weights {
		w := &p.weights[i]
		w.Name, w.Shape = join(path, w.Name), slices.Clone(w.Shape)
		if err := checkShape(w.Name, w.Shape); err != nil {
			return err
		}
	}
	t.layers[l], t.all = p, append(t.all, p)
	return nil
}
