package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A sweep gives the place of each point in a grid that is repeated for each image of a batch.
type sweep struct {
	height, width               int
	origin                      int
	imageStep, lineStep, across int
}

func (s sweep) points() int { return s.height * s.width }

// flat returns the sweep of n points that lie step apart.
func flat(n, step int) sweep { return sweep{height: 1, width: n, imageStep: n * step, across: step} }

// even reports whether all points of all images are evenly spaced.
func (s sweep) even() bool {
	return s.imageStep == s.points()*s.across && (s.height == 1 || s.lineStep == s.width*s.across)
}

func (s sweep) at(point int) int {
	return s.origin + point/s.points()*s.imageStep + point%s.points()/s.width*s.lineStep + point%s.width*s.across
}

// fill sets table to the offsets of some points from the first, and returns the place of that.
func (s sweep) fill(table []int32, first int) int {
	base := s.at(first)
	for i := 0; i < len(table); {
		offset, n := s.at(first+i)-base, s.width-(first+i)%s.width
		if s.even() {
			n = len(table)
		}
		for end := min(i+n, len(table)); i < end; i, offset = i+1, offset+s.across {
			table[i] = int32(offset)
		}
	}
	return base
}

// mostPoints bounds the points that a worker takes at once. They are whole tiles, and their inputs stay in the
// second-level cache while the panels of the weights pass.
const mostPoints = 204

// tables are a worker's room for the offsets of its points.
type tables [2][256]int32

// reach returns the most points whose offsets are sure to fit in a table.
func (s sweep) reach(most int) int {
	const limit = 1 << 30
	return max(1, min(most, limit/s.imageStep*s.points()))
}

// A patch says which elements of an image make up the row of a product for one point: some runs of equal depth.
type patch struct {
	runs  []int32
	depth int
}

func (p patch) size() int { return len(p.runs) * p.depth }

// joined merges the runs that follow each other in memory, if that leaves them equal.
func (p patch) joined() patch {
	n := 1
	for n < len(p.runs) && int(p.runs[n]-p.runs[n-1]) == p.depth {
		n++
	}
	out := patch{depth: n * p.depth}
	for i, run := range p.runs {
		if i%n == 0 {
			out.runs = append(out.runs, run)
		} else if int(run-p.runs[i-1]) != p.depth {
			return p
		}
	}
	if len(p.runs)%n != 0 {
		return p
	}
	return out
}

// A product multiplies patches by weights that are packed in panels, as [panel][element of the patch][column].
type product struct {
	set         kernel.Set
	bundling    bundling
	depth, cols int
	panel       int
	chunks      []kernel.GEMM // each is a part of the sum, short enough for its share of a panel to stay in the cache
}

func newProduct(set kernel.Set, p patch, b bundling) *product {
	p = p.joined()
	m := &product{set: set, bundling: b, depth: p.size(), cols: b.pitch(), panel: set.PanelFor(b.pitch(), p.size())}
	for b.count > 1 && b.out%m.panel != 0 {
		m.panel -= kernel.Lanes
	}
	most := set.DeepestSum()
	parts, together := ceilDiv(p.depth, most), ceilDiv(len(p.runs), ceilDiv(p.size(), most))
	for first := 0; first < len(p.runs); first += together {
		for part := range parts {
			lo, hi := part*p.depth/parts, (part+1)*p.depth/parts
			chunk := kernel.GEMM{Depth: hi - lo, AStep: 1, BStep: m.panel}
			for i := first; i < min(first+together, len(p.runs)); i++ {
				tap := kernel.Tap{A: p.runs[i] + int32(lo), B: int32((i*p.depth + lo) * m.panel)}
				chunk.Taps = append(chunk.Taps, tap)
			}
			m.chunks = append(m.chunks, chunk)
		}
	}
	return m
}

func (m *product) panels() int { return ceilDiv(m.cols, m.panel) }

// size returns the elements of the packed weights.
func (m *product) size() int { return m.panels() * m.depth * m.panel }

// pack appends a step that packs some lines of a matrix.
func (c *compiler) pack(m *product, dst, src *buffer, lines []int32) {
	const strip = 32
	c.each(ceilDiv(len(lines), strip), moveCost*strip*m.cols, func(_, unit int) {
		first := unit * strip
		part := lines[first:min(first+strip, len(lines))]
		c.set.Pack(dst.data[first*m.panel:], src.data, part, m.cols, m.panel, m.depth*m.panel)
	})
}

// A task is some points of a product, and some panels.
type task struct {
	dst, addend []float32 // from the first point on
	step        int       // from one point to the next in those
	// If the points are not evenly spaced in dst, they are whole lines, which begin at these offsets.
	lines []int32

	src        []float32
	rows       []int32
	weights    []float32 // packed; what follows them is fetched ahead
	bias       []float32
	activation kernel.Activation
	lo, hi     int
}

// activatedTogether is the columns that wait for their activation: enough to keep it busy, and few enough to stay in
// the cache.
const activatedTogether = 96

func (m *product) run(t *task) {
	lines, piece := t.lines, func(chunk, panel int) []float32 {
		p := &m.chunks[chunk]
		start := min(panel*m.depth*m.panel+int(p.Taps[0].B), len(t.weights))
		return t.weights[start:min(start+len(p.Taps)*p.Depth*m.panel, len(t.weights))]
	}
	if lines == nil {
		lines = oneRow
	}
	width := len(t.rows) / len(lines)
	for chunk, p := range m.chunks {
		last := chunk == len(m.chunks)-1
		p.CStep, p.ReLU = t.step, last && t.activation.Function == kernel.ReLU
		activated := t.lo * m.panel // the columns before this are finished
		for panel := t.lo; panel < t.hi; panel++ {
			ahead := piece(chunk, panel+1)
			if panel+1 == t.hi && last {
				ahead = piece(0, t.hi)
			} else if panel+1 == t.hi {
				ahead = piece(chunk+1, t.lo)
			}
			first, bias, addend := panel*m.panel, t.bias, t.addend
			if chunk > 0 {
				bias, addend = nil, t.dst
			} else if bias != nil {
				bias = bias[first:]
			}
			src := t.src[min(first/m.bundling.out, m.bundling.count-1)*m.bundling.in:]
			p.Cols = min(m.panel, m.cols-first)
			for i, line := range lines {
				p.Rows = t.rows[i*width:][:width]
				p.Prefetch = ahead[i*len(ahead)/len(lines) : (i+1)*len(ahead)/len(lines)]
				p.Addend = nil
				if addend != nil {
					p.Addend = addend[int(line)+first:]
				}
				m.set.GEMM(t.dst[int(line)+first:], src, t.weights[panel*m.depth*m.panel:], bias, &p)
			}
			end := first + p.Cols
			if last && !p.ReLU && (end-activated >= activatedTogether || panel+1 == t.hi) {
				for _, line := range lines {
					m.set.ActivateLines(t.dst[int(line)+activated:], width, end-activated, t.step, t.activation)
				}
				activated = end
			}
		}
	}
}

// sharesPixels reports whether workers divide a layer's pixels among them, or else its channels. With the pixels, each
// reads all the weights, but only the results that it wrote itself, which another core's cache is slow to give up.
func (p *plan) sharesPixels(pixels int) bool {
	const least = 40 // for each worker, to pay for reading the weights
	return pixels >= least*p.Threads
}

// multiply appends a step that computes the points of out that one sweep names, from patches of x at another.
func (c *compiler) multiply(m *product, weights *buffer, out *value, to sweep, x *value, from sweep, f finish) {
	unit, most := 6, min(from.reach(mostPoints), to.reach(mostPoints)) // a block is a whole number of units
	if !to.even() {
		unit = to.width
	}
	if unit > most { // long lines are cut instead
		unit = 1
	}
	blocks := func(rows int) int {
		points := out.count(rows) * to.points()
		units := ceilDiv(points, unit)
		count := ceilDiv(units, most/unit)
		if c.sharesPixels(points) {
			count = min(roundUp(count, c.Threads), units)
		}
		return count
	}
	c.add(step{
		size: func(rows int) (int, int) {
			return blocks(rows) * m.panels(), (out.count(rows)*to.points()/blocks(rows) + 8) * m.depth * m.panel
		},
		run: func(worker, lo, hi int) {
			points, count, tables := out.count(c.batch.Rows)*to.points(), blocks(c.batch.Rows), &c.tables[worker]
			edge := func(block int) int { return min(block*ceilDiv(points, unit)/count*unit, points) }
			runs(lo, hi, m.panels(), func(block, lo, hi int) {
				for first, end := edge(block), 0; first < edge(block+1); first = end {
					t := task{step: to.across, weights: weights.data, lo: lo, hi: hi}
					t.bias, t.activation = f.bias.values(), f.activation
					end = edge(block + 1)
					if !to.even() && unit == to.width {
						t.lines = tables[1][:(end-first)/unit]
						for i := range t.lines {
							t.lines[i] = int32(to.at(first+i*unit) - to.at(first))
						}
					} else if !to.even() {
						end = min(end, roundUp(first+1, to.width))
					}
					t.rows = tables[0][:end-first]
					t.src = x.from(from.fill(t.rows, first))
					t.dst, t.addend = out.from(to.at(first)), f.addend.from(to.at(first))
					m.run(&t)
				}
			})
		},
	})
}
