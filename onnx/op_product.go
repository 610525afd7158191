package onnx

import (
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
)

func init() {
	register(map[string]operator{
		"MatMul": binary(graph.MatMul),
		"Gemm":   gemm,
		"Einsum": einsum,
	})
}

func gemm(c *call) *graph.Node {
	x, y, bias := c.in(0), c.in(1), c.optional(2)
	if len(x.Shape) != 2 || len(y.Shape) != 2 || bias != nil && len(bias.Shape) > 2 {
		c.fail("expected matrices, found the shapes %v and %v", x.Shape, y.Shape)
	}
	alpha, beta := c.float("alpha", 1), c.float("beta", 1)
	if c.bool("transA", false) {
		x = c.transpose(x, 1, 0)
	}
	transposed := c.bool("transB", false)
	var product *graph.Node
	switch {
	case !transposed:
		product = c.apply(graph.MatMul, x, y)
	case !isFloat(y) || y.Op != graph.Parameter && y.Op != graph.Constant && y.Op != graph.Dequantize:
		product = c.apply(graph.MatMul, x, c.transpose(y, 1, 0))
	case alpha == 1 && beta == 1 && bias != nil && slices.Equal(bias.Shape, y.Shape[:1]):
		return c.apply(graph.Linear, x, y, bias)
	default:
		product = c.apply(graph.Linear, x, y)
	}
	product = c.times(product, alpha)
	if bias == nil || beta == 0 {
		return product
	}
	return c.add(product, c.times(bias, beta))
}

// A term is an operand of Einsum, with a label for each axis. Those of an ellipsis are the bytes below 'A'.
type term struct {
	node   *graph.Node
	labels string
}

// maxTerms bounds the operands of an Einsum.
const maxTerms = 64

// einsum multiplies its operands from left to right, and sums over each label as soon as nothing else has it.
func einsum(c *call) *graph.Node {
	terms, output := parseEquation(c)
	needed := func(rest []term) string {
		labels := output
		for _, t := range rest {
			labels += t.labels
		}
		return labels
	}
	result := c.sumOthers(terms[0], needed(terms[1:]))
	for i := 1; i < len(terms); i++ {
		later := needed(terms[i+1:])
		result = c.contract(result, c.sumOthers(terms[i], later+result.labels), later)
	}
	return c.arrange(result, output)
}

func parseEquation(c *call) (terms []term, output string) {
	equation := strings.ReplaceAll(valueOf(c.attribute("equation", proto.String).String), " ", "")
	left, output, explicit := strings.Cut(equation, "->")
	operands, inputs := strings.Split(left, ","), c.all()
	if len(operands) != len(inputs) || len(inputs) > maxTerms {
		c.fail("the equation %q does not fit %d inputs, of at most %d", equation, len(inputs), maxTerms)
	}
	// expand replaces an ellipsis by n labels, which are aligned at their end as in broadcasting.
	expand := func(text string, n int) string {
		if without(strings.Replace(text, "...", "", 1), letters) != "" || n < 0 {
			c.fail("the equation %q is not valid for its inputs", equation)
		}
		var dots []byte
		for i := n; i > 0; i-- {
			dots = append(dots, byte(i))
		}
		labels := strings.Replace(text, "...", string(dots), 1)
		if keep(labels, func(label string) bool { return strings.Count(labels, label) > 1 }) != "" {
			c.fail("the equation %q repeats a label within a term, which is not supported", equation)
		}
		return labels
	}
	all, widest := "", 0
	for i, text := range operands {
		rank, n := len(inputs[i].Shape), 0
		if strings.Contains(text, "...") {
			n = rank - (len(text) - len("..."))
		}
		if len(text) > rank+len("...") || len(expand(text, n)) != rank {
			c.fail("the equation %q does not fit the shape %v", equation, inputs[i].Shape)
		}
		terms = append(terms, term{inputs[i], expand(text, n)})
		all, widest = all+terms[i].labels, max(widest, n)
	}
	if !explicit {
		output = "..." + keep(letters, func(label string) bool { return strings.Count(all, label) == 1 })
	}
	if len(output) > graph.MaxRank+len("...") || without(expand(output, widest), all) != "" {
		c.fail("the result of the equation %q has a label that no input has", equation)
	}
	return terms, expand(output, widest)
}

const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

// keep returns the labels that pass a test.
func keep(labels string, test func(label string) bool) (kept string) {
	for label := range strings.SplitSeq(labels, "") {
		if test(label) {
			kept += label
		}
	}
	return kept
}

// without returns the labels that are not among others.
func without(labels, others string) string {
	return keep(labels, func(label string) bool { return !strings.Contains(others, label) })
}

// within returns the labels that are among others.
func within(labels, others string) string { return without(labels, without(labels, others)) }

// axes returns where the term has each label.
func (t term) axes(labels string) []int {
	var axes []int
	for _, label := range []byte(labels) {
		axes = append(axes, strings.IndexByte(t.labels, label))
	}
	return axes
}

// arrange puts a term's axes in the order of some labels.
func (im *importer) arrange(t term, labels string) *graph.Node {
	return im.transpose(t.node, t.axes(labels)...)
}

// sumOthers sums over the labels that are not needed.
func (im *importer) sumOthers(t term, needed string) term {
	others := without(t.labels, needed)
	if others == "" {
		return t
	}
	return term{im.op(graph.ReduceSum, false, t.node, im.vector(t.axes(others)...)), within(t.labels, needed)}
}

// contract multiplies two terms as stacks of matrices. A label that they share is summed over, unless it is needed.
func (im *importer) contract(a, b term, needed string) term {
	shared := within(a.labels, b.labels)
	stack, inner := within(shared, needed), without(shared, needed)
	rows, columns := without(a.labels, shared), without(b.labels, shared)
	matrices := func(x *graph.Node, middle int) *graph.Node {
		if middle == len(stack)+1 && len(x.Shape) == middle+1 {
			return x
		}
		height, width := im.count(x, len(stack), middle), im.count(x, middle, len(x.Shape))
		return im.reshape(x, im.sizes(x, 0, len(stack)), height, width)
	}
	x, y := im.arrange(a, stack+rows+inner), im.arrange(b, stack+inner+columns)
	product := im.apply(graph.MatMul, matrices(x, len(stack+rows)), matrices(y, len(stack+inner)))
	if len(rows) != 1 || len(columns) != 1 {
		rowSizes, columnSizes := im.sizes(x, len(stack), len(stack+rows)), im.sizes(y, len(stack+inner), len(y.Shape))
		product = im.reshape(product, im.sizes(product, 0, len(stack)), rowSizes, columnSizes)
	}
	return term{product, stack + rows + columns}
}
