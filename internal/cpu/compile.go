package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/executor"
	"github.com/gaggle-ml/gaggle/internal/graph"
)

// A compiler holds what is needed only while a plan is being built.
type compiler struct {
	*plan
	interleave bool
	users      map[*graph.Node][]*graph.Node
	values     map[*graph.Node]*value
	buffers    []*buffer
	lastGrad   map[*graph.Param]int // the step that finishes a parameter's gradient
}

func (e *cpu) Compile(program *graph.Graph, config executor.Config) (executor.Plan, error) {
	c := &compiler{
		plan: &plan{cpu: e, Config: config}, interleave: interleaves(program, config.MaxRows),
		users: program.Users(), values: map[*graph.Node]*value{}, lastGrad: map[*graph.Param]int{},
	}
	if program.Output == nil {
		c.grads = aligned(len(e.weights))
	}
	for _, n := range program.Nodes {
		c.values[n] = c.lower(n)
	}
	if program.Output == nil {
		c.planBuckets()
		c.planUpdate()
	} else {
		c.output(c.values[program.Output])
	}
	if err := place(c.buffers); err != nil {
		return nil, err
	}
	c.team = newTeam(config.Threads)
	return c.plan, nil
}

func (c *compiler) lower(n *graph.Node) *value {
	var in [2]*value
	for i, from := range n.In {
		in[i] = c.values[from]
	}
	switch n.Op {
	case graph.Input:
		return c.input(n)
	case graph.Reshape:
		return c.reshape(n, in[0])
	case graph.Conv:
		return c.conv(n, in[0])
	case graph.ConvInputGrad:
		return c.convInputGrad(n, in[0])
	case graph.ConvWeightGrad:
		c.convWeightGrad(n, in[0], in[1])
	case graph.Linear:
		return c.linear(n, in[0])
	case graph.LinearInputGrad:
		return c.linearInputGrad(n, in[0])
	case graph.LinearWeightGrad:
		c.linearWeightGrad(n, in[0], in[1])
	case graph.BiasGrad:
		c.biasGrad(n, in[0])
	case graph.MaxPool:
		return c.maxPool(n, in[0])
	case graph.MaxPoolGrad:
		return c.maxPoolGrad(n, in[0], in[1])
	case graph.ReLU:
		return c.elementwise(n, in[0], in[0], func(dst, x, _ []float32) { c.set.ReLU(dst, x) })
	case graph.ReLUGrad:
		return c.elementwise(n, in[0], in[1], c.set.ReLUGrad)
	case graph.Add:
		return c.elementwise(n, in[0], in[1], c.set.Add)
	case graph.LogSoftmax:
		return c.logSoftmax(n, in[0])
	case graph.LogSoftmaxGrad:
		return c.logSoftmaxGrad(n, in[0], in[1])
	case graph.CrossEntropy:
		return c.crossEntropy(n, in[0])
	case graph.CrossEntropyGrad:
		return c.crossEntropyGrad(n, in[0])
	}
	return nil
}

// add appends a step that touches the given values.
func (c *compiler) add(s step, values ...*value) {
	for _, v := range values {
		for _, b := range v.buffers {
			b.last = len(c.steps)
		}
	}
	c.steps = append(c.steps, &s)
}

// addBlocks appends a step that visits each block of the batch.
func (c *compiler) addBlocks(l layout, cost int, visit func(worker, block int), values ...*value) {
	c.add(step{
		size: func(rows int) (int, int) { return l.count(rows), cost },
		run: func(worker, lo, hi int) {
			for block := lo; block < hi; block++ {
				visit(worker, block)
			}
		},
	}, values...)
}

// buffer returns memory that lives from the next step on.
func (c *compiler) buffer(size int) *buffer {
	b := &buffer{size: size, first: len(c.steps), last: len(c.steps)}
	c.buffers = append(c.buffers, b)
	return b
}

// scratch returns private memory for each worker. It starts as zeros.
func (c *compiler) scratch(size int) [][]float32 {
	s := make([][]float32, c.Threads)
	for i := range s {
		s[i] = aligned(size)
	}
	return s
}

// onlyReadBy reports whether each user of n is one of ops.
func (c *compiler) onlyReadBy(n *graph.Node, ops ...graph.Op) bool {
	return len(c.users[n]) > 0 && !slices.ContainsFunc(c.users[n], func(u *graph.Node) bool { return !slices.Contains(ops, u.Op) })
}

// moveCost is the worth, in multiply-adds, of passing one element through a step that memory bounds.
const moveCost = 4

func (c *compiler) elementwise(n *graph.Node, x, y *value, kernel func(dst, x, y []float32)) *value {
	out := c.stored(c.layoutOf(n))
	c.add(step{
		size: func(rows int) (int, int) { return out.count(rows), moveCost * out.size() },
		run:  func(_, lo, hi int) { kernel(out.blocks(lo, hi), x.blocks(lo, hi), y.blocks(lo, hi)) },
	}, x, y)
	return out
}
