package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// An outer sums, over points, the outer product of a patch and a pixel of gradients. That is the gradient of a weight.
// Both lie with the wrong axis innermost, so a worker packs a few points of each, for one block of the result.
type outer struct {
	set           kernel.Set
	blocks        []outerBlock
	pitch         int // of the result
	points, panel int // that are packed at a time, and the width of the gradients' panels
	stripStep     int
	room          []*buffer
}

type outerBlock struct {
	pieces       []outerPiece
	rows         []int32 // where each of its elements of the patch lies, once packed
	first        int     // of those in the patch
	column, cols int
}

// An outerPiece is part of a run, which is packed as strips a cache line wide.
type outerPiece struct{ offset, size, strip int }

// outerSide bounds a block of the result, which stays in the second-level cache.
const outerSide = 256

func (c *compiler) newOuter(p patch, b bundling) *outer {
	p = p.joined()
	o := &outer{set: c.set, pitch: b.pitch(), points: 128, panel: c.set.Panel()}
	o.stripStep = (o.points + 1) * cacheLine // not a power of two, which the cache would mind
	var slabs []outerBlock
	most := roundUp(ceilDiv(p.size(), ceilDiv(p.size(), outerSide)), cacheLine)
	strips, mostStrips := 0, 0
	for i, run := range p.runs {
		for lo := 0; lo < p.depth; {
			if len(slabs) == 0 || len(slabs[len(slabs)-1].rows) >= most {
				slabs, strips = append(slabs, outerBlock{first: i*p.depth + lo}), 0
			}
			slab := &slabs[len(slabs)-1]
			size := min(p.depth-lo, roundUp(most-len(slab.rows), cacheLine))
			slab.pieces = append(slab.pieces, outerPiece{int(run) + lo, size, strips})
			for j := range size {
				slab.rows = append(slab.rows, int32((strips+j/cacheLine)*o.stripStep+j%cacheLine))
			}
			lo, strips = lo+size, strips+ceilDiv(size, cacheLine)
			mostStrips = max(mostStrips, strips)
		}
	}
	width := o.pitch / b.count
	for bundle := range b.count {
		for _, slab := range slabs {
			slab.pieces = append([]outerPiece(nil), slab.pieces...)
			for i := range slab.pieces {
				slab.pieces[i].offset += bundle * b.in
			}
			for lo := 0; lo < width; lo += outerSide {
				slab.column, slab.cols = bundle*width+lo, min(outerSide, width-lo)
				o.blocks = append(o.blocks, slab)
			}
		}
	}
	o.room = c.private(roundUp(min(width, outerSide), o.panel)*(o.points+1) + mostStrips*o.stripStep)
	return o
}

// An operand is an array, and the places of its points.
type operand struct {
	data []float32
	sweep
}

// An outerTask sums the points from lo up to hi into one block of dst.
type outerTask struct {
	dst        []float32
	block      *outerBlock
	x, grad    operand
	lo, hi     int
	accumulate bool
}

// ahead returns the memory of the points from first to last, of each operand that the block reads about all of.
func (t *outerTask) ahead(first, last int) (arrays [2][]float32) {
	if first < last && t.x.across <= len(t.block.rows) {
		arrays[0] = t.x.data[t.x.at(first):t.x.at(last)]
	}
	if first < last && t.grad.across <= t.block.cols {
		arrays[1] = t.grad.data[t.grad.at(first):t.grad.at(last)]
	}
	return arrays
}

// run does a task, a chunk of its points at a time.
func (o *outer) run(worker int, tables *tables, t *outerTask) {
	block, x, grad := t.block, t.x, t.grad
	panelStep, panels := (o.points+1)*o.panel, ceilDiv(block.cols, o.panel)
	right, left := o.room[worker].data, o.room[worker].data[panels*panelStep:]
	dst := t.dst[block.first*o.pitch+block.column:]
	p := kernel.GEMM{Rows: block.rows, Taps: oneTap, AStep: cacheLine, BStep: o.panel, CStep: o.pitch}
	lo, most := t.lo, min(x.reach(o.points), grad.reach(o.points))
	for chunks := ceilDiv(t.hi-lo, most); chunks > 0; chunks-- {
		p.Depth = ceilDiv(t.hi-lo, chunks)
		rows := tables[0][:p.Depth]
		src := x.data[x.fill(rows, lo):]
		for _, piece := range block.pieces {
			size := roundUp(piece.size, kernel.Lanes)
			o.set.Pack(left[piece.strip*o.stripStep:], src[piece.offset:], rows, size, cacheLine, o.stripStep)
		}
		o.set.Pack(right, grad.data[grad.fill(rows, lo)+block.column:], rows, block.cols, o.panel, panelStep)

		// The next points come from memory while these are summed.
		ahead := t.ahead(lo+p.Depth, min(lo+2*p.Depth, t.hi)-1)
		accumulate, calls := t.accumulate || lo > t.lo, max(panels, 2)
		for call := range calls {
			panel, first, end := call, 0, len(block.rows)
			if panels == 1 { // each call takes half of the rows instead, so that both operands are fetched
				middle := min(roundUp(end/2, 6), end)
				panel, first, end = 0, call*middle, []int{middle, end}[call]
			}
			column := panel * o.panel
			to := dst[min(first*o.pitch+column, len(dst)):]
			p.Rows, p.Cols, p.Addend = block.rows[first:end], min(o.panel, block.cols-column), when(accumulate, to)
			p.Prefetch = shareOf(ahead, call, calls)
			o.set.GEMM(to, left, right[panel*panelStep:], nil, &p)
		}
		lo += p.Depth
	}
}

// shareOf divides two arrays among some calls, at least two.
func shareOf(arrays [2][]float32, call, calls int) []float32 {
	first := 0 // the calls that the first array gets
	if len(arrays[0]) > 0 {
		total := len(arrays[0]) + len(arrays[1])
		first = min(max(1, (calls*len(arrays[0])+total/2)/total), calls-min(1, len(arrays[1])))
	}
	x := arrays[0]
	if call < first {
		calls = first
	} else {
		x, call, calls = arrays[1], call-first, calls-first
	}
	return x[call*len(x)/calls : (call+1)*len(x)/calls]
}
