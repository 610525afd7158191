package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A compiler holds what is needed only while a plan is being built.
type compiler struct {
	*plan
	program  *graph.Graph
	narrow   bool
	users    map[*graph.Node][]*graph.Node
	lastUser map[*graph.Node]*graph.Node // of each root, through any of its views; nil if an output needs it
	lazy     map[*graph.Node]bool        // its value has a formula, and is not stored

	views    map[*graph.Node]*view
	copies   map[arrangement]*value
	shared   map[*graph.Node]*buffer
	norms    map[*graph.Node]*norm
	fellBack map[*graph.Node]bool // to the plain evaluation
	lastGrad map[*graph.Param]int // the stage that finishes a parameter's gradient
	standIns map[*graph.Param]*buffer

	buffers []*buffer
	steps   []*step // of the node that is being lowered
	pass    *pass   // the latest
	sequel  *sequel // the latest
	err     error   // the first
}

func (e *cpu) compile(program *graph.Graph, config executor.Config) (*plan, error) {
	c := &compiler{
		plan:     &plan{cpu: e, Config: config, tables: make([]tables, config.Threads)},
		program:  program,
		narrow:   isNarrow(program),
		users:    program.Users(),
		views:    map[*graph.Node]*view{},
		copies:   map[arrangement]*value{},
		shared:   map[*graph.Node]*buffer{},
		norms:    map[*graph.Node]*norm{},
		fellBack: map[*graph.Node]bool{},
		lastGrad: map[*graph.Param]int{},
		standIns: map[*graph.Param]*buffer{},
	}
	if program.Outputs == nil {
		c.grads = c.lasting(len(e.weights))
	}
	if c.training() || program.IsQuantized() {
		c.lazy, c.rooms = c.chooseLazy(), c.scratch(2*(longestFormula+1)*turn)
	}
	c.lastUser = lastUsers(program, c.lazy)
	for _, n := range program.Nodes {
		c.append(n)
		if c.err != nil {
			return nil, n.Blame(c.err)
		}
	}
	if c.training() {
		c.planBuckets()
		c.planUpdate()
	}
	what, size := fmt.Sprintf("a batch of %d", config.MaxRows), place(c.buffers)
	if err := memory.CheckLimit(what, 4*(size+c.ownedSize), config.MaxBytes); err != nil {
		return nil, err
	}
	block, err := memory.Map(what, size)
	if err != nil {
		return nil, fmt.Errorf("%w: use a smaller batch", err)
	}
	for _, b := range c.buffers {
		b.within(block.Floats)
	}
	least := fineGrain
	if c.training() || c.narrow { // their steps are cut in different ways, so their data must move
		least = grain
	}
	c.block, c.team = block, newTeam(config.Threads, least)
	runtime.AddCleanup(c.plan, (*memory.Block).Free, block)

	// The steps keep the compiler alive, so it lets go of what they do not need.
	p := c.plan
	*c = compiler{plan: p}
	return p, nil
}

func (c *compiler) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// append makes a stage of a node. A Shared one needs none, since the nodes that read it ask for its value.
func (c *compiler) append(n *graph.Node) {
	c.steps = nil
	firstBuffer := len(c.buffers)
	if runsOnce(n) {
		c.views[n] = c.lowerOnce(n)
	} else if !n.Shared {
		c.views[n] = c.lower(n)
	}
	for i, port := range c.program.Outputs {
		if port.Node == n {
			c.output(i, n)
		}
	}
	if t, ok := n.Attr.(graph.Trained); ok {
		c.lastGrad[t.Weight], c.lastGrad[t.Bias] = len(c.stages), len(c.stages)
	}
	if len(c.steps) > 0 && !c.chain(firstBuffer) {
		timing := executor.Timing{Node: n, Plain: c.fellBack[n]}
		c.stages = append(c.stages, stage{Timing: timing, steps: c.steps, once: runsOnce(n)})
	}
}

var errCannotTrain = errors.New("training cannot pass through this form of the operation yet")

// lower appends the steps of a node, and returns its value.
func (c *compiler) lower(n *graph.Node) *view {
	switch {
	case n.Op == graph.Input:
		return c.input(n)
	case n.Op.Def() == nil && c.fellBack[n.Of] && !n.Summed:
		c.fail(errCannotTrain)
		return nil
	case n.Op.Def() == nil:
		return c.lowerTraining(n)
	case n.Integer != nil:
		return c.integer(n)
	}
	if out := c.lowerBytes(n); out != nil {
		return out
	}
	if hasFloats(n) && hasFloats(n.In[0]) || hasBytes(n) && (isView(n) || n.Op == graph.Concat) {
		if out := c.lowerFast(n); out != nil {
			return out
		}
	}
	if c.training() && (n.Op == graph.BatchNorm || n.Op == graph.Dropout || n.Fused != graph.Fused{}) {
		c.fail(errCannotTrain) // the plain evaluation is that of inference
	}
	return c.plain(n)
}

func hasFloats(n *graph.Node) bool { return n.DType == tensor.F32 && graph.Size(n.Shape) > 0 }

func hasBytes(n *graph.Node) bool { return n.DType == tensor.U8 && graph.Size(n.Shape) > 0 }

// lowerFast lowers an operation of the table to kernels. It returns nil if there are none for the node's shapes.
func (c *compiler) lowerFast(n *graph.Node) *view {
	switch n.Op {
	case graph.Reshape:
		return c.reshape(n)
	case graph.Transpose:
		return c.view(n.In[0]).transposed(n.Attr.([]int))
	case graph.Expand:
		return c.view(n.In[0]).broadcast(n.Shape)
	case graph.Slice:
		return c.slice(n)
	case graph.Concat:
		return c.concat(n)
	case graph.Conv:
		return c.conv(n)
	case graph.ConvTranspose:
		return c.convTranspose(n)
	case graph.Resize:
		return c.resize(n)
	case graph.Linear:
		return c.linear(n)
	case graph.MatMul:
		return c.matMul(n)
	case graph.Attention:
		return c.attention(n)
	case graph.BatchNorm:
		return c.batchNorm(n)
	case graph.LayerNorm:
		return c.layerNorm(n)
	case graph.MaxPool:
		return c.maxPool(n)
	case graph.AvgPool, graph.AdaptiveAvgPool:
		return c.avgPool(n)
	case graph.ReduceSum, graph.ReduceMean:
		return c.reduce(n)
	case graph.ReduceMin, graph.ReduceMax:
		return c.extreme(n)
	case graph.Softmax, graph.LogSoftmax:
		return c.softmax(n)
	case graph.Dropout:
		return c.dropout(n)
	}
	return c.elementwise(n)
}

// lowerTraining lowers a loss, or a step of the backward pass. One that has no value returns nil.
func (c *compiler) lowerTraining(n *graph.Node) *view {
	switch n.Op {
	case graph.CrossEntropy, graph.NLL, graph.MSE, graph.BCE:
		return c.loss(n)
	case graph.ConvInputGrad:
		return c.inputGrad(n).view(n.Shape, 1)
	case graph.ConvWeightGrad:
		c.weightGrad(n)
	case graph.LinearInputGrad:
		return c.linearInputGrad(n)
	case graph.LinearWeightGrad:
		c.linearWeightGrad(n)
	case graph.BiasGrad:
		c.biasGrad(n)
	case graph.SumRows:
		return c.sumOverRows(n)
	case graph.GatherGrad:
		return c.gatherGrad(n)
	case graph.StandInGrad:
		return c.standInGrad(n)
	case graph.ParamGrad:
		c.paramGrad(n)
	case graph.BatchNormAgain:
		return c.normalise(n, c.image(n.In[0]), nil, c.norms[n.Of]).view(n.Shape, 1)
	case graph.BatchNormSums:
		return c.batchNormSums(n).view(n.Shape, 1)
	case graph.BatchNormInputGrad:
		return c.batchNormInputGrad(n).view(n.Shape, 1)
	case graph.LayerNormGrad:
		return c.layerNormGrad(n)
	case graph.AttentionGrad:
		return c.attentionGrad(n)
	case graph.MaxPoolGrad:
		return c.maxPoolGrad(n).view(n.Shape, 1)
	case graph.AvgPoolGrad:
		if isGlobalPool(n.Of) {
			return c.globalPoolGrad(n)
		}
		return c.avgPoolGrad(n).view(n.Shape, 1)
	case graph.SoftmaxGrad:
		return c.softmaxGrad(n)
	case graph.ReLUGrad, graph.ActivationGrad:
		return c.activationGrad(n)
	}
	return nil
}

// onlyReadBy reports whether each user of n is one of ops.
func (c *compiler) onlyReadBy(n *graph.Node, ops ...graph.Op) bool {
	other := func(user *graph.Node) bool { return !slices.Contains(ops, user.Op) }
	return len(c.users[n]) > 0 && !slices.ContainsFunc(c.users[n], other) && !c.program.IsOutput(n)
}
