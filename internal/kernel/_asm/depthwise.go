package main

import (
	"fmt"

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

// depthwiseLines returns a routine for each width and stride of window that has one, in the kernel package's order.
func depthwiseLines() (routines []func(routine)) {
	for _, size := range []int{3, 5, 7} {
		for _, stride := range []int{1, 2} {
			routines = append(routines, func(r routine) { r.depthwiseLine(size, stride) })
		}
	}
	return routines
}

// depthwiseLine emits a routine that computes a line of outputs, tile by tile. The padding before the line is narrower
// than the window. Arrays: dst, src, weights, bias. Scalar: the least result.
func (r routine) depthwiseLine(size, stride int) {
	dst, src := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(1))
	step, outputs := loadWord(r.size(dwSrcTap)), loadWord(r.size(dwOutputs))

	// Counted from the tile's first input, those from lo up to hi are not padding.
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
		sums := r.copies(r.bias(c), dwTile)
		r.eachWindowLine(src, c, func(pixel, weight reg.Register) {
			var weights vectors
			for range size {
				weights = append(weights, r.load(Mem{Base: weight}))
				ADDQ(r.size(dwWeightTap), weight)
			}
			r.slide(sums, weights, stride, pixel, step, lo, hi)
		})

		to, floor := address(at(dst, c)), vectors{r.scalar(0)}
		for i := range sums {
			storeAll(r.atLeast(sums[i:i+1], floor), vectors{Mem{Base: to}})
			CMPQ(outputs, U8(i+1))
			JEQ(LabelRef(r.label("stored")))
			ADDQ(r.size(dwDstPixel), to)
		}
		Label(r.label("stored"))
	})
	moveBy(dst, U32(dwTile), r.size(dwDstPixel))
	moveBy(src, U32(dwTile*stride), step)
	SUBQ(U8(dwTile*stride), lo)
	SUBQ(U8(dwTile*stride), hi)
	SUBQ(U8(dwTile), outputs)
	JGT(LabelRef(r.label("tile")))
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

// slide loads each input of one line of a tile, unless it is padding, and adds it to every sum whose window has it.
func (r routine) slide(sums, weights vectors, stride int, pixel, step, lo, hi reg.Register) {
	for i := range (len(sums)-1)*stride + len(weights) {
		padding := r.label(fmt.Sprint("padding", i, "_"))
		CMPQ(hi, U8(i))
		JLE(LabelRef(r.label("slid")))
		if i < len(weights)-1 {
			CMPQ(lo, U8(i))
			JGT(LabelRef(padding))
		}
		input := r.load(Mem{Base: pixel})
		for j, sum := range sums {
			if k := i - j*stride; k >= 0 && k < len(weights) {
				VFMADD231PS(weights[k], input, sum)
			}
		}
		Label(padding)
		ADDQ(step, pixel)
	}
	Label(r.label("slid"))
}

// depthwisePixel emits a routine that computes one output of any window, from the dwInputs taps in each of its lines
// that are not padding. Its arrays and scalar are those of depthwiseLine.
func (r routine) depthwisePixel() {
	dst, src := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(1))
	loop(r.label("channel"), r.lanes, r.size(dwChannels), func(c reg.Register) {
		sum := r.bias(c)
		r.eachWindowLine(src, c, func(pixel, weight reg.Register) {
			loop(r.label("tap"), 1, r.size(dwInputs), func(reg.Register) {
				VFMADD231PS(Mem{Base: weight}, r.load(Mem{Base: pixel}), sum[0])
				ADDQ(r.size(dwSrcTap), pixel)
				ADDQ(r.size(dwWeightTap), weight)
			})
		})
		storeAll(r.atLeast(sum, vectors{r.scalar(0)}), vectors{at(dst, c)})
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
