package passes

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func (d *draft) slice(x node, axis, start, end int) node {
	return d.op(graph.Slice, x, d.Ints(start), d.Ints(end), d.Ints(axis), d.Ints(1))
}

// hoisted checks that hoistSlices keeps every bit of the outputs, and returns the tokens that each Linear then takes.
func (d *draft) hoisted(t *testing.T) (tokens []int) {
	t.Helper()
	OK(d.Err)
	before := Must(Specialize(&d.Graph, nil, nil))
	after := Must(hoistSlices(before))
	got := Must(after.Run(d.values, d.values))
	for name, want := range Must(before.Run(d.values, d.values)) {
		if !slices.Equal(got[name].Shape(), want.Shape()) || !slices.Equal(got[name].Bytes(), want.Bytes()) {
			t.Fatalf("%s is %v, which differs from %v", name, got[name], want)
		}
	}
	for _, n := range after.Nodes {
		if n.Op == graph.Linear {
			tokens = append(tokens, graph.Size(n.Shape[:len(n.Shape)-1]))
		}
	}
	return tokens
}

func TestOneTokenOfABlock(t *testing.T) {
	for _, c := range []struct {
		wholeOutput bool
		want        []int
	}{{false, []int{1, 5, 5, 1, 1}}, {true, []int{5, 5, 5, 5, 5}}} {
		d := newDraft(1)
		x := d.input(1, 5, 4)
		linear := func(x node) node { return d.op(graph.Linear, x, d.weight(4, 4)) }
		heads := func() node { return d.transpose(d.reshape(linear(x), 1, 5, 2, 2), 0, 2, 1, 3) }
		attended := d.Add(graph.Attention, 0.5, heads(), heads(), heads(), d.input(5, 5))
		y := d.add(x, linear(d.reshape(d.transpose(attended, 0, 2, 1, 3), 1, 5, 4)))
		y = d.add(y, d.op(graph.GELU, linear(d.Add(graph.LayerNorm, graph.Norm{Axis: 2, Eps: 1}, y, d.weight(4)))))
		d.Output("token", d.slice(y, 1, 3, 4), nil)
		if c.wholeOutput {
			d.Output("all", y, nil)
		}
		if got := d.hoisted(t); !slices.Equal(got, c.want) {
			t.Errorf("the layers take %v tokens, want %v", got, c.want)
		}
	}
}

func TestHoistingKeepsValues(t *testing.T) {
	for seed := range uint64(300) {
		d := newDraft(seed)
		values := []node{d.input(4, 4, 4)}
		some := func() node { return values[max(d.random.IntN(len(values)), d.random.IntN(len(values)))] }
		for range 5 {
			x, axis := some(), d.random.IntN(3)
			choices := []node{
				d.add(x, some()), d.mul(x, d.weight(4, 1)), d.op(graph.Linear, x, d.weight(4, 4)),
				d.transpose(x, d.random.Perm(3)...), d.Add(graph.Softmax, axis, x),
				d.reshape(d.op(graph.ReLU, d.reshape(x, [][]int{{4, 16}, {2, 4, 8}, {16, 4}}[axis]...)), 4, 4, 4),
				d.Add(graph.LayerNorm, graph.Norm{Axis: axis, Eps: 1}, x, d.weight(4)),
				d.Add(graph.Attention, 0.5, x, some(), some(), some()),
			}
			values = append(values, choices[d.random.IntN(len(choices))])
		}
		for _, name := range []string{"y", "z"}[:1+d.random.IntN(2)] {
			start := d.random.IntN(3)
			d.Output(name, d.slice(some(), d.random.IntN(3), start, start+1+d.random.IntN(2)), nil)
		}
		d.hoisted(t)
	}
}
