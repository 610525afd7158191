package cpu

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	graph "github.com/gaggle-ml/gaggle/internal/engine/oldgraph"
)

// A compiler holds what is needed only while a plan is being built.
type compiler struct {
	*plan
	narrow   bool
	users    map[*graph.Node][]*graph.Node
	values   map[*graph.Node]*value
	norms    map[*graph.Node]*norm
	buffers  []*buffer
	lastGrad map[*graph.Param]int // the node that finishes a parameter's gradient
	steps    []*step              // of the node that is being lowered
}

func (e *cpu) Compile(program *graph.Graph, config executor.Config) (executor.Plan, error) {
	c := &compiler{
		plan: &plan{cpu: e, Config: config, tables: make([]tables, config.Threads)}, narrow: isNarrow(program), users: program.Users(),
		values: map[*graph.Node]*value{}, norms: map[*graph.Node]*norm{}, lastGrad: map[*graph.Param]int{},
	}
	if program.Output == nil {
		c.grads = c.lasting(len(e.weights))
	}
	for _, n := range program.Nodes {
		c.append(n, n == program.Output)
	}
	if program.Output == nil {
		c.planBuckets()
		c.planUpdate()
	}
	block, err := memory.Map(fmt.Sprintf("a batch of %d", config.MaxRows), place(c.buffers))
	if err != nil {
		return nil, fmt.Errorf("%w: use a smaller batch", err)
	}
	for _, b := range c.buffers {
		b.within(block.Floats)
	}
	c.block, c.team = block, newTeam(config.Threads)
	runtime.AddCleanup(c.plan, (*memory.Block).Free, block)
	return c.plan, nil
}

// append lowers a node, and keeps the memory of its inputs until it is done.
func (c *compiler) append(n *graph.Node, isOutput bool) {
	var in []*value
	for _, from := range n.In {
		in = append(in, c.values[from])
		for _, b := range c.values[from].buffers {
			b.last = len(c.stages)
		}
	}
	c.steps = nil
	if c.values[n] = c.lower(n, append(in, nil, nil)); isOutput {
		c.output(c.values[n])
	}
	if n.Of != nil {
		c.lastGrad[n.Weight], c.lastGrad[n.Bias] = len(c.stages), len(c.stages)
	}
	c.stages = append(c.stages, stage{Timing: executor.Timing{Node: n}, steps: c.steps})
}

func (c *compiler) lower(n *graph.Node, in []*value) *value {
	switch n.Op {
	case graph.Input:
		return c.input(n)
	case graph.Reshape:
		return c.reshape(n, in[0])
	case graph.Concat:
		return c.concat(n, in[:len(n.In)])
	case graph.Slice:
		return c.slice(n, in[0])
	case graph.Conv:
		return c.conv(n, in[0], in[1])
	case graph.ConvInputGrad:
		return c.convInputGrad(n, in[0], in[1])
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
	case graph.BatchNorm:
		return c.batchNorm(n, in[0], in[1])
	case graph.BatchNormAgain:
		return c.normalise(c.stored(in[0].layout), in[0], nil, c.norms[n.Of])
	case graph.BatchNormSums:
		return c.batchNormSums(n, in[0], in[1], in[2])
	case graph.BatchNormInputGrad:
		return c.batchNormInputGrad(n, in[0], in[1])
	case graph.LayerNorm:
		return c.layerNorm(n, in[0])
	case graph.LayerNormInputGrad:
		return c.layerNormInputGrad(n, in[0], in[1])
	case graph.LayerNormWeightGrad:
		c.layerNormWeightGrad(n, in[0], in[1])
	case graph.MaxPool:
		return c.maxPool(n, in[0])
	case graph.MaxPoolGrad:
		return c.maxPoolGrad(n, in[0], in[1])
	case graph.AvgPool, graph.BroadcastGrad:
		return c.sumBins(n, in[0])
	case graph.AvgPoolGrad, graph.Broadcast:
		return c.spreadBins(n, in[0])
	case graph.Softmax, graph.LogSoftmax:
		return c.softmax(n, in[0])
	case graph.SoftmaxGrad:
		return c.softmaxGrad(n, in[0], in[1])
	case graph.CrossEntropy, graph.NLL, graph.MSE:
		return c.loss(n, in[0])
	case graph.Dropout:
		return c.dropout(n, in[0])
	default:
		return c.elementwise(n, in[0], in[len(n.In)-1])
	}
	return nil
}

func (c *compiler) add(s step) { c.steps = append(c.steps, &s) }

// each appends a step with a fixed number of units.
func (c *compiler) each(units, cost int, visit func(worker, unit int)) {
	c.addUnits(func(int) int { return units }, cost, visit)
}

// addBlocks appends a step that visits each block of the batch.
func (c *compiler) addBlocks(l layout, cost int, visit func(worker, block int)) {
	c.addUnits(l.count, cost, visit)
}

func (c *compiler) addUnits(units func(rows int) int, cost int, visit func(worker, unit int)) {
	c.add(step{
		size: func(rows int) (int, int) { return units(rows), cost },
		run: func(worker, lo, hi int) {
			for unit := lo; unit < hi; unit++ {
				visit(worker, unit)
			}
		},
	})
}

// addPixels appends a step over the pixels of the whole batch, which memory bounds.
func (c *compiler) addPixels(l layout, visit func(lo, hi int)) {
	c.add(step{
		size: func(rows int) (int, int) { return l.count(rows) * l.pixels(), moveCost * l.pitch },
		run:  func(_, lo, hi int) { visit(lo, hi) },
	})
}

// apart returns the steps that add appends, instead of appending them, for a leading step to run.
func (c *compiler) apart(add func()) []*step {
	before := c.steps
	c.steps = nil
	add()
	steps := c.steps
	c.steps = before
	return steps
}

// buffer returns memory that lives from this node on.
func (c *compiler) buffer(size int) *buffer {
	b := &buffer{size: size, first: len(c.stages), last: len(c.stages)}
	c.buffers = append(c.buffers, b)
	return b
}

// lasting returns memory that starts as zeros, and is kept between runs.
func (c *compiler) lasting(size int) *buffer {
	b := c.buffer(size)
	b.first, b.last = 0, 1<<30
	return b
}

// private returns memory for each worker to use within this node.
func (c *compiler) private(size int) (buffers []*buffer) {
	size = roundUp(size, cacheLine)
	all := c.buffer(c.Threads * size)
	for worker := range c.Threads {
		buffers = append(buffers, all.part(worker*size, size))
	}
	return buffers
}

// scratch returns private memory for each worker that starts as zeros, and is kept between runs.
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
const moveCost = 8
