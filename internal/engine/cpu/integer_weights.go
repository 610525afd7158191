package cpu

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// An intMatrix orders an integer layer's weights for packing, in a way that no image's size affects. A column has a
// run for each tap, with the input channels that its panel needs, padded to a multiple of 4. Where a pixel is not such
// a multiple, as in a stem, a run is instead a whole line of the window.
type intMatrix struct {
	out, in, groups int // in is of one group
	taps, joined    int // joined is the taps in a run
}

// channels returns the first input channel of a panel's runs, and their length.
func (m intMatrix) channels(column, columns int) (first, length int) {
	perGroup := m.out / m.groups
	first = column / perGroup * m.in &^ 3
	return first, roundUp(ceilDiv(column+columns, perGroup)*m.in*m.joined-first, 4)
}

// pack returns the panels of a layer, which some threads pack by turns.
func (m intMatrix) pack(set kernel.Set, n *graph.Node, threads int) []kernel.IntPanel {
	weights, width := n.IntegerWeight(), set.IntPanelCols()
	panels := make([]kernel.IntPanel, ceilDiv(m.out, width))
	var packers sync.WaitGroup
	for first := range min(threads, len(panels)) {
		packers.Go(func() {
			var room []int16
			for i := first; i < len(panels); i += threads {
				columns := min(width, m.out-i*width)
				room = m.gather(room, weights, n.Integer, i*width, columns)
				panels[i] = set.PackInts(room, len(room)/columns, n.Integer.InputZero)
			}
		})
	}
	packers.Wait()
	return panels
}

// gather returns some columns, less their zero points. It uses room if that is large enough.
func (m intMatrix) gather(room []int16, weights []int8, layer *graph.Integer, column, columns int) []int16 {
	first, length := m.channels(column, columns)
	depth := m.taps / m.joined * length
	room = append(room[:0], make([]int16, columns*depth)...)
	for o := column; o < column+columns; o++ {
		zero := layer.WeightZero(o)
		line, from := room[(o-column)*depth+o/(m.out/m.groups)*m.in-first:], weights[o*m.in*m.taps:]
		for tap := range m.taps {
			to := line[tap/m.joined*length+tap%m.joined*m.in:][:m.in]
			for i := range to {
				to[i] = int16(from[i*m.taps+tap]) - zero
			}
		}
	}
	return room
}

// A packing names the panels of a layer, which all plans share. It goes by the weights' values, since a constant may be
// computed anew for each program.
type packing struct {
	intMatrix
	digest     uint64
	transposed bool
	zeros      string
}

var packingSeed = maphash.MakeSeed()

// packedOnce returns the panels of a layer. The first plan to ask packs them.
func (c *compiler) packedOnce(m intMatrix, n *graph.Node) []kernel.IntPanel {
	weight, _ := root(n.In[1]).Const()
	key := packing{
		intMatrix:  m,
		digest:     maphash.Bytes(packingSeed, weight.Bytes()),
		transposed: n.In[1].Op == graph.Transpose,
		zeros:      fmt.Sprint(weight.DType(), n.Integer.InputZero, n.Integer.WeightZeros),
	}
	c.mu.Lock()
	if c.packed[key] == nil {
		set, threads := c.set, c.Threads
		c.packed[key] = sync.OnceValue(func() []kernel.IntPanel { return m.pack(set, n, threads) })
	}
	panels := c.packed[key]
	c.mu.Unlock()
	return panels()
}

// panelsOf returns the weights of an integer layer, with offsets into a padded input of some layout.
func (c *compiler) panelsOf(n *graph.Node, w window, x layout) []kernel.IntPanel {
	shape, width := n.In[1].Shape, c.set.IntPanelCols()
	m := intMatrix{out: shape[0], in: shape[1], groups: groupsOf(n), taps: w.taps(), joined: 1}
	if x.pitch%4 != 0 && m.groups == 1 && w.x.dilation == 1 {
		m.joined = w.x.size
	}
	_, length := m.channels(0, min(width, m.out))
	if err := memory.Check("the packed weights", roundUp(m.out, width)*m.taps/m.joined*length); err != nil {
		c.fail(err)
		return nil
	}
	panels := c.packedOnce(m, n)
	if m.taps == 1 && m.groups == 1 {
		return panels
	}

	taps := grid(w.y.size, w.x.size, w.y.dilation*x.line(), w.x.dilation*x.pitch)
	panels = slices.Clone(panels)
	for i, p := range panels {
		first, length := m.channels(i*width, min(width, m.out-i*width))
		panels[i] = p.Moved(func(k int) int { return int(taps[k/length*m.joined]) + first + k%length })
		c.ownedSize += len(p.Weights) / p.Cols / 4
	}
	return panels
}
