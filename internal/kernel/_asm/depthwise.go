package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sizes of the depthwise routines. Steps are in bytes. The kernel package fills them in this order.
const (
	dwChannels   = iota
	dwLines      // of the window that are not padding
	dwSrcLine    // from one of those to the next
	dwSrcTap     // from one tap to the next in a line
	dwWeightLine // the same two steps in the weights
	dwWeightTap
	dwInputs // pixels in a line of the source
	dwOutputs
	dwDstPixel
	dwBefore
	dwAhead // an address to prefetch from, or zero; it may pass the end of its array, so it is not a pointer
)

// dwTile is the number of neighbouring outputs that are summed at once. With the 7 weights of the widest window's line
// and an input, they fill AVX2's registers.
const dwTile = 8

// dwWidest is the widest window whose line fits in the registers.
const dwWidest = 7

// depthwiseRoutines returns those of the convolution, and then those of its weights' gradient. Each has one for a
// pixel of any window, and then one for a line, for each width and stride in the kernel package's order.
// Arrays: dst, src, weights, bias. Scalar: the least result. The gradient reads dst, and adds to weights.
func depthwiseRoutines() []func(routine) {
	forward, backward := []func(routine){routine.depthwisePixel}, []func(routine){routine.depthwisePixelGrad}
	for size := 1; size <= dwWidest; size++ {
		for stride := 1; stride <= 1+size%2; stride++ {
			forward = append(forward, func(r routine) { r.eachTile(size, stride, depthwiseTile.convolve) })
			backward = append(backward, func(r routine) { r.eachTile(size, stride, depthwiseTile.addGrads) })
		}
	}
	return append(forward, backward...)
}

// A depthwiseTile is dwTile neighbouring outputs, or as many as are left, for one vector of channels.
type depthwiseTile struct {
	routine
	width, stride           int // of the window
	dst, src, channel, step reg.Register
	outputs                 reg.Register // that are left in the line
	lo, hi                  reg.Register // the inputs that are not padding, counted from the tile's first
}

// eachTile emits a loop over the tiles of a line of outputs. The padding before the line is narrower than the window.
func (r routine) eachTile(size, stride int, body func(depthwiseTile)) {
	dst, src := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(1))
	step, outputs := loadWord(r.size(dwSrcTap)), loadWord(r.size(dwOutputs))

	lo, hi := loadWord(r.size(dwBefore)), loadWord(r.size(dwInputs))
	ADDQ(lo, hi)
	moveBy := func(pointer reg.Register, count, step Op) {
		distance := GP64()
		MOVQ(count, distance)
		IMULQ(step, distance)
		ADDQ(distance, pointer)
	}
	back := copyWord(lo)
	NEGQ(back)
	moveBy(src, back, step)

	Label(r.label("tile"))
	loop(r.label("channel"), r.lanes, r.size(dwChannels), func(c reg.Register) {
		r.prefetchOn(r.size(dwAhead), dwTile*stride*stride*r.bytes())
		body(depthwiseTile{r, size, stride, dst, src, c, step, outputs, lo, hi})
	})
	moveBy(dst, U32(dwTile), r.size(dwDstPixel))
	moveBy(src, U32(dwTile*stride), step)
	SUBQ(U8(dwTile*stride), lo)
	SUBQ(U8(dwTile*stride), hi)
	SUBQ(U8(dwTile), outputs)
	JGT(LabelRef(r.label("tile")))
}

func (t depthwiseTile) convolve() {
	sums := t.copies(t.bias(t.channel), dwTile)
	t.eachWindowLine(t.src, t.channel, func(pixel, weight reg.Register) {
		weights := t.loadTaps(weight)
		t.slide(pixel, func(input reg.Register, output, tap int) { VFMADD231PS(weights[tap], input, sums[output]) })
	})
	floor := vectors{t.scalar(0)}
	t.eachOutput(func(i int, place Mem) { storeAll(t.atLeast(sums[i:i+1], floor), vectors{place}) })
}

// addGrads takes the gradient of an output beyond the end of the line as zero.
func (t depthwiseTile) addGrads() {
	var grads vectors
	for range dwTile {
		grads = append(grads, t.zero(t.vec()))
	}
	t.eachOutput(func(i int, place Mem) { VMOVUPS(place, grads[i]) })
	t.eachWindowLine(t.src, t.channel, func(pixel, weight reg.Register) {
		sums := t.loadTaps(weight)
		t.slide(pixel, func(input reg.Register, output, tap int) { VFMADD231PS(grads[output], input, sums[tap]) })
		for _, sum := range slices.Backward(sums) {
			SUBQ(t.size(dwWeightTap), weight)
			VMOVUPS(sum, Mem{Base: weight})
		}
	})
}

// loadTaps loads a line of the window, and moves the pointer past it.
func (t depthwiseTile) loadTaps(weight reg.Register) (taps vectors) {
	for range t.width {
		taps = append(taps, t.load(Mem{Base: weight}))
		ADDQ(t.size(dwWeightTap), weight)
	}
	return taps
}

// eachOutput visits the place in dst of each output that the line has.
func (t depthwiseTile) eachOutput(visit func(i int, place Mem)) {
	pointer := address(at(t.dst, t.channel))
	for i := range dwTile {
		visit(i, Mem{Base: pointer})
		CMPQ(t.outputs, U8(i+1))
		JEQ(LabelRef(t.label("visited")))
		ADDQ(t.size(dwDstPixel), pointer)
	}
	Label(t.label("visited"))
}

// prefetchOn prefetches some bytes at a pointer, and moves it past them, unless it is nil.
func (r routine) prefetchOn(pointer Mem, bytes int) {
	p := loadWord(pointer)
	TESTQ(p, p)
	JZ(LabelRef(r.label("prefetched")))
	for offset := 0; offset < bytes; offset += 64 {
		PREFETCHT1(Mem{Base: p, Disp: offset})
	}
	ADDQ(U32(bytes), pointer)
	Label(r.label("prefetched"))
}

// slide loads each input of one line of a tile, unless it is padding, and visits every output whose window has it.
func (t depthwiseTile) slide(pixel reg.Register, visit func(input reg.Register, output, tap int)) {
	for i := range (dwTile-1)*t.stride + t.width {
		padding := t.label(fmt.Sprint("padding", i, "_"))
		CMPQ(t.hi, U8(i))
		JLE(LabelRef(t.label("slid")))
		if i < t.width-1 {
			CMPQ(t.lo, U8(i))
			JGT(LabelRef(padding))
		}
		input := t.load(Mem{Base: pixel})
		for output := range dwTile {
			if tap := i - output*t.stride; tap >= 0 && tap < t.width {
				visit(input, output, tap)
			}
		}
		Label(padding)
		ADDQ(t.step, pixel)
	}
	Label(t.label("slid"))
}

// depthwisePixel emits a routine that computes one output of any window, from the dwInputs taps in each of its lines
// that are not padding.
func (r routine) depthwisePixel() {
	dst, src := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(1))
	loop(r.label("channel"), r.lanes, r.size(dwChannels), func(c reg.Register) {
		sum := r.bias(c)
		r.eachTap(src, c, func(input reg.Register, weight Mem) { VFMADD231PS(weight, input, sum[0]) })
		storeAll(r.atLeast(sum, vectors{r.scalar(0)}), vectors{at(dst, c)})
	})
}

func (r routine) depthwisePixelGrad() {
	dst, src := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(1))
	loop(r.label("channel"), r.lanes, r.size(dwChannels), func(c reg.Register) {
		grad := r.load(at(dst, c))
		r.eachTap(src, c, func(input reg.Register, sum Mem) {
			VFMADD213PS(sum, grad, input)
			VMOVUPS(input, sum)
		})
	})
}

// eachTap visits the taps of one window that are not padding, for the channels from c on.
func (r routine) eachTap(src, c reg.Register, visit func(input reg.Register, weight Mem)) {
	r.eachWindowLine(src, c, func(pixel, weight reg.Register) {
		loop(r.label("tap"), 1, r.size(dwInputs), func(reg.Register) {
			visit(r.load(Mem{Base: pixel}), Mem{Base: weight})
			ADDQ(r.size(dwSrcTap), pixel)
			ADDQ(r.size(dwWeightTap), weight)
		})
	})
}

// bias loads the bias of the channels from c on, or zeros if there is none.
func (r routine) bias(c reg.Register) vectors {
	v, bias := r.zero(r.vec()), loadWord(r.arrayAt(3))
	TESTQ(bias, bias)
	JZ(LabelRef(r.label("nobias")))
	VMOVUPS(at(bias, c), v)
	Label(r.label("nobias"))
	return vectors{v}
}

// eachWindowLine runs body with pointers, which it may move, to the first input and weight of each line of a window,
// for the channels from c on. There may be no lines.
func (r routine) eachWindowLine(src, c reg.Register, body func(pixel, weight reg.Register)) {
	pixels, weights := address(at(src, c)), address(at(loadWord(r.arrayAt(2)), c))
	countDown(r.label("line"), loadWord(r.size(dwLines)), 1, func() {
		body(copyWord(pixels), copyWord(weights))
		ADDQ(r.size(dwSrcLine), pixels)
		ADDQ(r.size(dwWeightLine), weights)
	})
}

func address(m Mem) reg.Register {
	p := GP64()
	LEAQ(m, p)
	return p
}
