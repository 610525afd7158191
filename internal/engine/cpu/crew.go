package cpu

import (
	"cmp"
	"time"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A crew runs inference on a large batch of costly rows. Each worker takes a few rows through the whole program, on a
// plan of its own. So no worker waits for another after each layer, activations stay in one core's cache, and memory
// does not grow with the batch. The rows that are too few to go round are left to a plan that the workers share.
type crew struct {
	*plan   // the shared one
	program *graph.Graph
	members []member
	turn    int // the rows that a worker takes at a time

	turns *step
	whole executor.Batch // of the current run
}

// A member is one worker's plan, with room for the arguments and the result of a run.
type member struct {
	*plan
	inputs, outputs [][]byte
	err             error
}

// turnFor returns how many rows a worker of a crew would take at a time, or 0 if a program is not worth a crew.
// Each worker reads all the weights in each turn, so a turn must make enough use of each.
func turnFor(program *graph.Graph) int {
	const leastFlops, flopsPerWeight = 1 << 25, 256
	flops, weights := 0, 0
	for _, n := range program.Nodes {
		if !n.Shared {
			flops += n.Flops()
		}
		if n.IsLayer() {
			weights += graph.Size(n.In[1].Shape)
		} else if n.Integer != nil {
			weights += graph.Size(n.In[1].Shape) / 4
		}
	}
	if program.Outputs == nil || flops < leastFlops || isNarrow(program) { // a narrow one fills its vectors with rows
		return 0
	}
	return max(1, ceilDiv(flopsPerWeight*weights, flops))
}

// Compile makes a crew where that pays, and else a plan.
func (e *cpu) Compile(program *graph.Graph, config executor.Config) (executor.Plan, error) {
	turn := turnFor(program)
	if turn > 0 && config.MaxRows >= max(2, turn*config.Threads) {
		if c := e.newCrew(program, config, turn); c != nil {
			return c, nil
		}
	}
	p, err := e.compile(program, config)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// newCrew returns nil if a crew would take too much memory, or does not compile. A lone plan then says why, or fits.
func (e *cpu) newCrew(program *graph.Graph, config executor.Config, turn int) *crew {
	const mostOwned = 1 << 20 // elements that each plan would compute from the weights again
	shared, solo := config, config
	shared.MaxRows = max(1, turn*config.Threads-1)
	solo.MaxRows, solo.Threads = turn, 1
	p, err := e.compile(program, shared)
	if err != nil {
		return nil
	}
	c := &crew{plan: p, program: program, turn: turn}
	for range config.Threads {
		p, err := e.compile(program, solo)
		if err == nil {
			c.members = append(c.members, member{
				plan: p, inputs: make([][]byte, len(program.Inputs)), outputs: make([][]byte, len(program.Outputs)),
			})
		}
		if err != nil || p.ownedSize > mostOwned || config.MaxBytes > 0 && c.Bytes() > config.MaxBytes {
			c.Close()
			return nil
		}
	}
	c.turns = &step{
		size: func(rows int) (int, int) { return rows / turn, grain },
		run: func(worker, lo, hi int) {
			for m := &c.members[worker]; lo < hi && m.err == nil; lo++ {
				_, m.err = m.Run(c.part(m, lo*turn, turn))
			}
		},
	}
	return c
}

// part returns some rows of the current batch, in a member's room.
func (c *crew) part(m *member, first, rows int) executor.Batch {
	for i, port := range c.program.Inputs {
		m.inputs[i] = c.whole.Inputs[i][first*port.Node.Bytes():]
	}
	for i, port := range c.program.Outputs {
		m.outputs[i] = c.whole.Outputs[i][first*port.Node.Bytes():]
	}
	return executor.Batch{Rows: rows, Inputs: m.inputs, Outputs: m.outputs}
}

func (c *crew) Run(b executor.Batch) (_ executor.Totals, err error) {
	c.whole = b
	left := b.Rows % (c.turn * c.Threads)
	c.team.run(c.turns, b.Rows-left)
	if left > 0 {
		_, err = c.plan.Run(c.part(&c.members[0], b.Rows-left, left))
	}
	c.whole = executor.Batch{}
	for i := range c.members {
		m := &c.members[i]
		err, m.err = cmp.Or(m.err, err), nil
		clear(m.inputs)
		clear(m.outputs)
	}
	return executor.Totals{}, err
}

// Profile adds the members' mean times, since they work side by side.
func (c *crew) Profile() []executor.Timing {
	timings := c.plan.Profile()
	for _, m := range c.members {
		times := map[*graph.Node]time.Duration{}
		for _, t := range m.Profile() {
			times[t.Node] = t.Time
		}
		for i := range timings {
			timings[i].Time += times[timings[i].Node] / time.Duration(len(c.members))
		}
	}
	return timings
}

func (c *crew) Bytes() int {
	bytes := c.plan.Bytes()
	for _, m := range c.members {
		bytes += m.Bytes()
	}
	return bytes
}

func (c *crew) Close() {
	c.plan.Close()
	for _, m := range c.members {
		m.Close()
	}
}
