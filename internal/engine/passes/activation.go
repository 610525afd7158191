package passes

import (
	"maps"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A spelling is an activation of x as exporters write it: a polynomial in x and a gate, which is some function of
// another polynomial in x. Comparing polynomials covers every order and grouping of the arithmetic.
type spelling struct {
	op           graph.Op
	gate         graph.Op
	attr         any // the gate's
	inner, outer polynomial
}

var (
	justX     = polynomial{{x: 1}: 1}
	justGate  = polynomial{{gate: 1}: 1}
	gatedX    = polynomial{{x: 1, gate: 1}: 1}
	halfGated = polynomial{{x: 1}: 0.5, {x: 1, gate: 1}: 0.5}
	plusThree = polynomial{{x: 1}: 1, {}: 3}
	tanhSlope = math.Sqrt(2 / math.Pi)

	spellings = []spelling{
		{graph.GELU, graph.Erf, nil, polynomial{{x: 1}: 1 / math.Sqrt2}, halfGated},
		{graph.GELUTanh, graph.Tanh, nil, polynomial{{x: 1}: tanhSlope, {x: 3}: 0.044715 * tanhSlope}, halfGated},
		{graph.SiLU, graph.Sigmoid, nil, justX, gatedX},
		{graph.HardSigmoid, graph.Clip, graph.Bounds{Max: 1}, polynomial{{x: 1}: 1.0 / 6, {}: 0.5}, justGate},
		{graph.HardSigmoid, graph.Clip, graph.Bounds{Max: 6}, plusThree, polynomial{{gate: 1}: 1.0 / 6}},
		{graph.HardSwish, graph.Clip, graph.Bounds{Max: 6}, plusThree, polynomial{{x: 1, gate: 1}: 1.0 / 6}},
		{graph.HardSwish, graph.HardSigmoid, nil, justX, gatedX},
	}
)

// The search for either polynomial of a spelling ends at so many levels of arithmetic, and so many nodes.
const (
	spellingDepth = 5
	spellingNodes = 12
)

// activation recognises an activation that ends at n.
func activation(r *rewriter, n *graph.Node) *graph.Node {
	if !isFloat(n) {
		return nil
	}
	for _, gate := range terms(n) {
		for _, s := range spellings {
			if gate.Op != s.gate || s.attr != nil && gate.Attr != s.attr {
				continue
			}
			for _, x := range terms(gate.In[0]) {
				if slices.Equal(x.Shape, n.Shape) && s.inner.is(gate.In[0], x, nil) && s.outer.is(n, x, gate) {
					return r.Add(s.op, nil, x)
				}
			}
		}
	}
	return nil
}

func isArithmetic(op graph.Op) bool {
	return op == graph.Add || op == graph.Sub || op == graph.Mul || op == graph.Div || op == graph.Pow
}

// terms returns n, and the nearest few nodes of which arithmetic makes it.
func terms(n *graph.Node) []*graph.Node {
	found := []*graph.Node{n}
	for i := 0; i < len(found) && len(found) < spellingNodes; i++ {
		for _, in := range found[i].In {
			if isArithmetic(found[i].Op) && in.Op != graph.Constant && !slices.Contains(found, in) {
				found = append(found, in)
			}
		}
	}
	return found
}

// A polynomial maps the powers of x and of a gate to their coefficient.
type (
	polynomial map[powers]float64
	powers     struct{ x, gate int }
)

// is reports whether n computes p, with constants that are right to about six digits.
func (p polynomial) is(n, x, gate *graph.Node) bool {
	near := func(want, got float64) bool { return math.Abs(got-want) <= 4e-6*math.Abs(want) }
	return maps.EqualFunc(p, expand(n, x, gate, spellingDepth), near)
}

// expand returns n as a polynomial in x and a gate, or nil if it is none of low degree.
func expand(n, x, gate *graph.Node, depth int) polynomial {
	c, isScalar := scalar(n)
	switch {
	case n == x:
		return justX
	case n == gate:
		return justGate
	case isScalar:
		return polynomial{{}: c}
	case depth == 0 || !isArithmetic(n.Op):
		return nil
	}
	a := expand(n.In[0], x, gate, depth-1)
	if a == nil {
		return nil
	}
	b := expand(n.In[1], x, gate, depth-1)
	c, isScalar = scalar(n.In[1])
	switch {
	case b == nil:
		return nil
	case n.Op == graph.Add:
		return a.plus(b)
	case n.Op == graph.Sub:
		return a.plus(b.times(polynomial{{}: -1}))
	case n.Op == graph.Mul:
		return a.times(b)
	case n.Op == graph.Div && isScalar:
		return a.times(polynomial{{}: 1 / c})
	case n.Op == graph.Pow && c == 3:
		return a.times(a).times(a)
	}
	return nil
}

func (p polynomial) plus(q polynomial) polynomial {
	sum := maps.Clone(p)
	for term, c := range q {
		sum[term] += c
	}
	return sum
}

// times returns nil if p is, or if the product is of a higher degree than any spelling.
func (p polynomial) times(q polynomial) polynomial {
	if p == nil {
		return nil
	}
	product := polynomial{}
	for i, a := range p {
		for j, b := range q {
			term := powers{i.x + j.x, i.gate + j.gate}
			if term.x > 3 || term.gate > 1 {
				return nil
			}
			product[term] += a * b
		}
	}
	return product
}
