package cpu

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// winogradFor returns the cheapest way to make an image by a convolution, or nil if that is the direct one.
// For inference it depends on one row's shapes alone, so that the batch never changes an output.
//
// The larger tile rounds worse. That is harmless in a gradient, but in training's forward pass it would flip ReLUs.
func (c *compiler) winogradFor(n *graph.Node, image layout, precise bool) (best *winograd) {
	w, s := windowOf(n), matrixSlot(n.In[1].Shape)
	if !w.square() || w.x.size != 3 || w.x.stride != 1 || w.x.dilation != 1 || w.x.before > 2 {
		return nil
	}
	if groupsOf(n) != 1 || s.in%cacheLine != 0 || s.out%cacheLine != 0 {
		return nil
	}
	// Costs are in multiply-adds. A weight must be read from memory, and for training be prepared first.
	cost := func(positions, points, transform int) int {
		if !c.training() {
			return positions * (max(points, c.streamCost())*s.in*s.out + points*transform*(s.in+s.out))
		}
		return positions * ((points*c.MaxRows+prepareCost)*s.in*s.out + points*c.MaxRows*transform*(s.in+s.out))
	}
	least := cost(9, image.pixels(), 0)
	for _, w := range []*winograd{winograd2, winograd4} {
		tiles := ceilDiv(image.height, w.m) * ceilDiv(image.width, w.m)
		price := cost(w.positions(), tiles, transformCost)
		if price < least && (w == winograd2 || !precise) {
			best, least = w, price
		}
	}
	return best
}

// These are the worth, in multiply-adds, of preparing one weight and of transforming one element.
const prepareCost, transformCost = 48, 20

// streamCost is the same for reading a weight from memory.
func (c *compiler) streamCost() int { return 4 + c.set.Width()/2 }

// A tiled image is cut into Winograd's tiles. The batch is transformed some lines of tiles at a time, which stay in
// the cache, as a matrix of [tile][channel] for each position in a tile.
type tiled struct {
	*winograd
	down, across int // tiles in an image
	images       int // in a row
	chunk        int // lines of tiles
	first, lines int // of the current chunk
}

func (c *compiler) newTiled(w *winograd, image layout) *tiled {
	t := &tiled{winograd: w, images: image.images, down: ceilDiv(image.height, w.m), across: ceilDiv(image.width, w.m)}
	t.chunk = min(max(1, mostPoints/t.across), c.MaxRows*t.images*t.down)
	return t
}

func (t *tiled) tiles() int { return t.lines * t.across }

// stride returns the distance between two positions' matrices, which keeps them to different sets of the cache.
func (t *tiled) stride(channels int) int {
	return roundUp(t.chunk*t.across*channels, 1024) + 11*cacheLine
}

// eachChunk appends a step that runs the steps that add appends, for each chunk.
func (c *compiler) eachChunk(t *tiled, add func()) {
	steps := c.apart(add)
	c.add(step{lead: func() error {
		total := c.batch.Rows * t.images * t.down
		t.first = 0
		for chunks := ceilDiv(total, t.chunk); chunks > 0; chunks-- {
			t.lines = ceilDiv(total-t.first, chunks)
			if err := c.run(steps); err != nil {
				return err
			}
			t.first += t.lines
		}
		return nil
	}})
}

type arrays = [kernel.MaxTransformSide][]float32

// spread appends a step that transforms the squares of x, which overlap if the matrix has more than m columns.
// It mixes whole lines of the image, and then the pixels of each of those.
func (c *compiler) spread(t *tiled, matrix []float32, x *value, border int) *buffer {
	size, stride := len(matrix)/t.side, t.stride(x.pitch)
	line := ((t.across-1)*t.m + size) * x.pitch
	length := min(x.line(), line-border*x.pitch)
	out, room, zeros := c.buffer(t.positions()*stride), c.private(t.side*(line+cacheLine)), make([]float32, length)
	c.addUnits(func(int) int { return t.lines }, transformCost*t.positions()*t.across*x.pitch, func(worker, unit int) {
		var dst, src arrays
		image, top := (t.first+unit)/t.down, (t.first+unit)%t.down*t.m-border
		mixed := func(i int) []float32 { return room[worker].data[i*(line+cacheLine):][:line] }
		for k := range size {
			src[k] = zeros
			if top+k >= 0 && top+k < x.height {
				src[k] = x.from((image*x.height + top + k) * x.line())
			}
		}
		for i := range t.side {
			dst[i] = mixed(i)[border*x.pitch:]
			clear(mixed(i)[:border*x.pitch])
			clear(dst[i][length:])
		}
		c.set.Transform(dst[:t.side], src[:size], &kernel.Transform{Matrix: matrix, Length: length, Count: 1})
		for i := range t.side {
			for k := range size {
				src[k] = mixed(i)[k*x.pitch:]
			}
			for j := range t.side {
				dst[j] = out.data[(i*t.side+j)*stride+unit*t.across*x.pitch:]
			}
			c.set.Transform(dst[:t.side], src[:size], &kernel.Transform{
				Matrix: matrix, Length: x.pitch, Count: t.across, DstStep: x.pitch, SrcStep: t.m * x.pitch,
			})
		}
	})
	return out
}

// collect appends a step that turns the products back into tiles of out.
func (c *compiler) collect(t *tiled, out *value, products *buffer, f finish) {
	stride, line := t.stride(out.pitch), t.across*t.m*out.pitch+cacheLine
	finishes := f.bias != nil || f.addend != nil || f.activation != kernel.Activation{}
	rectify := f.activation.Function == kernel.ReLU
	room, ones, zeros := c.private((t.side+t.m)*line), slices.Repeat(one, out.pitch), make([]float32, out.pitch)
	cost := transformCost * t.positions() * t.across * out.pitch
	c.addUnits(func(int) int { return t.lines }, cost, func(worker, unit int) {
		var dst, src arrays
		mixed := func(i int) []float32 { return room[worker].data[i*line:] }
		for i := range t.side {
			for j := range t.side {
				src[j] = products.data[(i*t.side+j)*stride+unit*t.across*out.pitch:]
			}
			for k := range t.m {
				dst[k] = mixed(i)[k*out.pitch:]
			}
			c.set.Transform(dst[:t.m], src[:t.side], &kernel.Transform{
				Matrix: t.at, Length: out.pitch, Count: t.across, DstStep: t.m * out.pitch, SrcStep: out.pitch,
			})
		}
		top := (t.first + unit) % t.down * t.m
		lines, start := min(t.m, out.height-top), ((t.first+unit)/t.down*out.height+top)*out.line()
		for i := range t.side {
			src[i] = mixed(i)
		}
		for k := range lines {
			dst[k] = out.from(start + k*out.line())
			if f.addend != nil { // which may lie there
				dst[k] = mixed(t.side + k)
			}
		}
		c.set.Transform(dst[:lines], src[:t.side], &kernel.Transform{Matrix: t.at, Length: out.line(), Count: 1})
		bias := zeros
		if f.bias != nil {
			bias = f.bias.data
		}
		for k := 0; k < lines && finishes; k++ {
			line := out.from(start + k*out.line())[:out.line()]
			c.set.Affine(line, dst[k], f.addend.from(start+k*out.line()), ones, bias, rectify)
			if !rectify {
				c.set.ActivateLines(line, 1, len(line), len(line), f.activation)
			}
		}
	})
}

// A stack has planes that lie step apart.
type stack struct {
	data []float32
	step int
}

// mixPlanes transforms a square of planes, by one matrix along each side. Each plane has length elements.
func mixPlanes(set kernel.Set, matrix []float32, from, to, length int, room []float32, dst, src stack) {
	var out, in arrays
	m := kernel.Transform{Matrix: matrix, Length: length, Count: from, DstStep: length, SrcStep: src.step}
	for k := range from {
		in[k] = src.data[k*from*src.step:]
	}
	for i := range to {
		out[i] = room[i*from*length:]
	}
	set.Transform(out[:to], in[:from], &m)
	for k := range from {
		in[k] = room[k*length:]
	}
	for j := range to {
		out[j] = dst.data[j*dst.step:]
	}
	m.Count, m.DstStep, m.SrcStep = to, to*dst.step, from*length
	set.Transform(out[:to], in[:from], &m)
}

// winograd appends the steps of a convolution. If it is flipped, its window is turned half round.
func (c *compiler) winograd(
	w *winograd, key derivation, source func() *buffer, flipped bool, out, x *value, border int, f finish,
) {
	const strip = 16 // lines of the weight that are transformed at a time
	t, m := c.newTiled(w, out.layout), newProduct(c.set, patch{oneRow, x.pitch}, bundling{1, x.pitch, out.pitch})
	key.form = w.m
	weights := c.derive(key, w.positions()*m.size(), func(dst *buffer) {
		src, lines, length := source(), grid(9, strip, m.depth*m.cols, m.cols), strip*m.panel
		for tap := 0; tap < 9 && flipped; tap++ {
			copy(lines[tap*strip:], grid(9, strip, m.depth*m.cols, m.cols)[(8-tap)*strip:][:strip])
		}
		room, strips := c.private((9+3*w.side)*length), m.depth/strip
		c.each(m.panels()*strips, moveCost*w.positions()*length, func(worker, unit int) {
			column, first, taps := unit/strips*m.panel, unit%strips*strip, room[worker].data
			c.set.Pack(taps, src.data[first*m.cols+column:], lines, min(m.panel, m.cols-column), m.panel, 9*length)
			mixed := stack{dst.data[unit*length:], m.size()}
			mixPlanes(c.set, w.g, 3, w.side, length, taps[9*length:], mixed, stack{taps, length})
		})
	})
	c.eachChunk(t, func() {
		inputs, products := c.spread(t, w.bt, x, border), c.buffer(w.positions()*t.stride(out.pitch))
		rows := offsets(t.chunk*t.across, x.pitch)
		c.add(step{
			size: func(int) (int, int) {
				return w.positions() * m.panels(), (t.tiles() + c.streamCost()) * m.depth * m.panel
			},
			run: func(_, lo, hi int) {
				runs(lo, hi, m.panels(), func(position, lo, hi int) {
					m.run(&task{
						dst: products.data[position*t.stride(out.pitch):], step: out.pitch, lo: lo, hi: hi,
						src: inputs.data[position*t.stride(x.pitch):], rows: rows[:t.tiles()],
						weights: weights.data[position*m.size():],
					})
				})
			},
		})
		c.collect(t, out, products, f)
	})
}

// winogradWeightGrad sums the gradient of the transformed weight, and transforms it back.
func (c *compiler) winogradWeightGrad(w *winograd, n *graph.Node, grad, x *value) {
	const length = 256 // of the planes that are transformed at a time; it divides any weight's
	t, size := c.newTiled(w, grad.layout), x.pitch*grad.pitch
	o := c.newOuter(patch{oneRow, x.pitch}, bundling{1, x.pitch, grad.pitch})
	sums := c.buffer(w.positions() * (size + cacheLine))
	c.eachChunk(t, func() {
		inputs, grads := c.spread(t, w.bt, x, windowOf(n.Of).x.before), c.spread(t, w.a, grad, 0)
		c.each(w.positions()*len(o.blocks), t.chunk*t.across*size/len(o.blocks), func(worker, unit int) {
			position := unit / len(o.blocks)
			o.run(worker, &c.tables[worker], &outerTask{
				dst: sums.data[position*(size+cacheLine):], block: &o.blocks[unit%len(o.blocks)],
				x:    operand{inputs.data[position*t.stride(x.pitch):], flat(t.tiles(), x.pitch)},
				grad: operand{grads.data[position*t.stride(grad.pitch):], flat(t.tiles(), grad.pitch)},
				hi:   t.tiles(), accumulate: t.first > 0,
			})
		})
	})
	dst, accumulate := c.gradient(n.Attr.(graph.Trained).Weight)
	room := c.private((9 + 3*w.side) * length)
	c.each(size/length, moveCost*w.positions()*length, func(worker, unit int) {
		taps, mixed := room[worker].data, stack{sums.data[unit*length:], size + cacheLine}
		mixPlanes(c.set, w.gt, w.side, 3, length, taps[9*length:], stack{taps, length}, mixed)
		for tap := range 9 {
			to := dst.data[tap*size+unit*length:][:length]
			if accumulate {
				c.set.Add(to, to, taps[tap*length:])
			} else {
				copy(to, taps[tap*length:])
			}
		}
	})
}
