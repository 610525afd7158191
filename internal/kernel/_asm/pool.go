package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// eachWindow runs body for each vector of channels in each window. It is given the addresses of that vector
// in the pooled image, in the record of winners, and at the window's corner in the whole image.
func (s isa) eachWindow(name string, body func(pooled, winner Mem, corner, taps, tapCount reg.Register)) {
	s.begin(name, "func(pooled *float32, winners *int32, image *float32, corners, taps []int32, channels int)")
	pooled, winners, image, channels := argument("pooled"), argument("winners"), argument("image"), argument("channels")
	corners, windows := Load(Param("corners").Base(), GP64()), Load(Param("corners").Len(), GP64())
	taps, tapCount := Load(Param("taps").Base(), GP64()), Load(Param("taps").Len(), GP64())
	loop("window", 1, windows, func(w reg.Register) {
		corner := element(image, at(corners, w))
		loop("channels", s.lanes, channels, func(reg.Register) {
			body(Mem{Base: pooled}, Mem{Base: winners}, corner, taps, tapCount)
			for _, p := range []reg.Register{pooled, winners, corner} {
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
	s.eachWindow("maxPool", func(pooled, winner Mem, corner, taps, tapCount reg.Register) {
		best, where := s.constant(0xff800000), s.broadcast(Mem{Base: taps}) // from minus infinity
		s.eachTap(corner, taps, tapCount, func(offset reg.Register, pixel Mem) {
			v := s.load(pixel)
			s.replace(where, s.compare(v, greater, best), offset)
			VMAXPS(best, v, best) // in this order, a NaN stays
			s.spreadNaN(best, v)
		})
		VMOVUPS(best, pooled)
		VMOVUPS(where, winner)
	})
}

func (s isa) maxPoolGrad(name string, accumulate bool) {
	s.eachWindow(name, func(pooled, winner Mem, corner, taps, tapCount reg.Register) {
		grad, where := s.load(pooled), s.load(winner)
		s.eachTap(corner, taps, tapCount, func(offset reg.Register, pixel Mem) {
			share := s.keep(grad, s.sameBits(where, offset))
			if accumulate {
				VADDPS(pixel, share, share)
			}
			VMOVUPS(share, pixel)
		})
	})
}
