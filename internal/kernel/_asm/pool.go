package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// eachWindow emits a function that runs body for each vector of channels in each window. It is given the addresses of
// that vector in the pooled image, in argmax, and at the window's corner in the whole image.
func (s isa) eachWindow(name string, body func(pooled, argmax Mem, corner, taps, tapCount reg.Register)) {
	s.begin(name, "func(pooled *float32, argmax *int32, image *float32, corners, taps []int32, channels int)")
	pooled, argmax, image, channels := argument("pooled"), argument("argmax"), argument("image"), argument("channels")
	corners, windows := Load(Param("corners").Base(), GP64()), Load(Param("corners").Len(), GP64())
	taps, tapCount := Load(Param("taps").Base(), GP64()), Load(Param("taps").Len(), GP64())
	loop("window", 1, windows, func(w reg.Register) {
		corner := element(image, at(corners, w))
		loop("channels", s.lanes, channels, func(reg.Register) {
			body(Mem{Base: pooled}, Mem{Base: argmax}, corner, taps, tapCount)
			for _, p := range []reg.Register{pooled, argmax, corner} {
				ADDQ(U8(s.bytes()), p)
			}
		})
	})
	end()
}

// eachTap runs body with each tap's offset in every lane, and the address that it leads to.
func (s isa) eachTap(corner, taps, tapCount reg.Register, body func(offset reg.Register, pixel Mem)) {
	loop("tap", 1, tapCount, func(t reg.Register) {
		offset := GP64()
		MOVLQSX(at(taps, t), offset)
		body(s.broadcast(at(taps, t)), at(corner, offset))
	})
}

func (s isa) maxPool() {
	s.eachWindow("maxPool", func(pooled, argmax Mem, corner, taps, tapCount reg.Register) {
		best := s.constant(0xff800000) // minus infinity
		where := s.broadcast(Mem{Base: taps})
		s.eachTap(corner, taps, tapCount, func(offset reg.Register, pixel Mem) {
			v := s.load(pixel)
			s.maskedMove(where, s.compare(v, greater, best), offset)
			VMAXPS(best, v, best) // with the operands in this order, a NaN in best is kept
			s.propagateNaN(best, v)
		})
		VMOVUPS(best, pooled)
		VMOVUPS(where, argmax)
	})
}

// maxPoolGrad emits Set.MaxPoolGrad. It adds to the image if it accumulates, and else overwrites each window.
func (s isa) maxPoolGrad(name string, accumulate bool) {
	s.eachWindow(name, func(pooled, argmax Mem, corner, taps, tapCount reg.Register) {
		grad, where := s.load(pooled), s.load(argmax)
		s.eachTap(corner, taps, tapCount, func(offset reg.Register, pixel Mem) {
			share := s.masked(grad, s.sameBits(where, offset))
			if accumulate {
				VADDPS(pixel, share, share)
			}
			VMOVUPS(share, pixel)
		})
	})
}
