package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A routine is being emitted. It reads the kernel package's operands struct.
type routine struct {
	isa
	number   int
	operands reg.Register
}

const (
	mostArrays = 13
	mostSizes  = 5
	mostMixed  = 6
)

func (r routine) label(name string) string { return fmt.Sprint(name, r.number) }

func (r routine) arrayAt(i int) Mem { return Mem{Base: r.operands, Disp: 8 * i} }

func (r routine) size(i int) Mem { return r.arrayAt(mostArrays + i) }

func (r routine) scalar(i int) reg.VecVirtual { return r.broadcast(r.size(mostSizes).Offset(4 * i)) }

// arrays loads n pointers from the first on.
func (r routine) arrays(first, n int) (pointers []reg.Register) {
	for i := range n {
		pointers = append(pointers, word(r.arrayAt(first+i)))
	}
	return pointers
}

func word(m Mem) reg.Register {
	w := GP64()
	MOVQ(m, w)
	return w
}

// routines emits one entry point for the kernels that the kernel package numbers.
func (s isa) routines() {
	s.begin("routines", "func(number int, operands *struct{})")
	number, operands := argument("number"), argument("operands")
	for i, emit := range []func(routine){
		func(r routine) { r.affine(false) }, func(r routine) { r.affine(true) }, routine.moments, routine.gate, routine.normGrad,
		routine.sgd, routine.adam, routine.pack,
		func(r routine) { r.mix(2) }, func(r routine) { r.mix(3) }, func(r routine) { r.mix(4) }, func(r routine) { r.mix(6) },
	} {
		r := routine{s, i, operands}
		CMPQ(number, U8(i))
		JNE(LabelRef(r.label("not")))
		emit(r)
		end()
		Label(r.label("not"))
	}
	RET()
}

// eachPixel runs body for each vector of each pixel. The first arrays have a value for each channel,
// and the rest have one for each channel of each pixel.
func (r routine) eachPixel(byChannel, byPixel int, body func(channel, pixel []Mem)) {
	pointers := r.arrays(0, byChannel+byPixel)
	loop(r.label("pixel"), 1, r.size(0), func(reg.Register) {
		var channels reg.Register
		loop(r.label("channel"), r.lanes, r.size(1), func(i reg.Register) {
			var places []Mem
			for _, p := range pointers {
				places = append(places, at(p, i))
			}
			body(places[:byChannel], places[byChannel:])
			channels = i
		})
		for _, p := range pointers[byChannel:] {
			LEAQ(at(p, channels), p)
		}
	})
}

func (r routine) affine(adds bool) {
	floor, arrays := r.scalar(0), 2
	if adds {
		arrays++
	}
	r.eachPixel(2, arrays, func(channel, pixel []Mem) {
		v := r.load(pixel[1])
		VFMADD213PS(channel[1], r.load(channel[0]), v)
		if adds {
			VADDPS(pixel[2], v, v)
		}
		VMAXPS(v, floor, v) // in this order, a NaN passes
		VMOVUPS(v, pixel[0])
	})
}

// addTo adds x to sum, and x × y to product.
func (r routine) addTo(sum, product Mem, x, y reg.VecVirtual) {
	VFMADD213PS(product, x, y)
	VMOVUPS(y, product)
	VADDPS(sum, x, x)
	VMOVUPS(x, sum)
}

func (r routine) difference(a, b Mem) reg.VecVirtual {
	d := r.load(a)
	VSUBPS(b, d, d)
	return d
}

func (r routine) moments() {
	r.eachPixel(3, 1, func(channel, pixel []Mem) {
		d, again := r.difference(pixel[0], channel[2]), r.vec()
		VMOVAPS(d, again)
		r.addTo(channel[0], channel[1], d, again)
	})
}

func (r routine) gate() {
	zero := r.zero(r.vec())
	r.eachPixel(5, 4, func(channel, pixel []Mem) {
		key := r.load(pixel[3])
		VFMADD213PS(channel[3], r.load(channel[2]), key)
		g, d := r.keep(r.load(pixel[1]), r.compare(key, notAtMost, zero)), r.difference(pixel[2], channel[4])
		VMOVUPS(g, pixel[0])
		r.addTo(channel[0], channel[1], g, d)
	})
}

func (r routine) normGrad() {
	r.eachPixel(4, 3, func(channel, pixel []Mem) {
		v := r.difference(pixel[2], channel[0])
		VFMADD213PS(channel[2], r.load(channel[1]), v)
		VFMADD231PS(channel[3], r.load(pixel[1]), v)
		VMOVUPS(v, pixel[0])
	})
}

// flusher returns a function that zeroes the lanes no larger than the first scalar.
func (r routine) flusher() func(reg.VecVirtual) reg.VecVirtual {
	floor, sign := r.scalar(0), r.constant(1<<31)
	return func(v reg.VecVirtual) reg.VecVirtual {
		size := r.vec()
		VANDNPS(v, sign, size)
		return r.keep(v, r.compare(size, notAtMost, floor))
	}
}

func (r routine) sgd() {
	a, flush := r.arrays(0, 3), r.flusher()
	scale, decay, momentum, ofVelocity, ofGradient := r.scalar(1), r.scalar(2), r.scalar(3), r.scalar(4), r.scalar(5)
	loop(r.label("next"), r.lanes, r.size(0), func(i reg.Register) {
		w, v, g := r.load(at(a[0], i)), r.load(at(a[1], i)), r.vec()
		VMULPS(at(a[2], i), scale, g)
		VFMADD231PS(w, decay, g)
		VFMADD213PS(g, momentum, v)
		v = flush(v)
		VMOVUPS(v, at(a[1], i))
		VFNMADD231PS(v, ofVelocity, w)
		VFNMADD231PS(g, ofGradient, w)
		VMOVUPS(w, at(a[0], i))
	})
}

func (r routine) adam() {
	a, flush := r.arrays(0, 4), r.flusher()
	loop(r.label("next"), r.lanes, r.size(0), func(i reg.Register) {
		// average moves a stored average towards x, by two scalars from the first on.
		average := func(stored Mem, x reg.VecVirtual, first int) reg.VecVirtual {
			v := r.scalar(first)
			VMULPS(stored, v, v)
			VFMADD231PS(x, r.scalar(first+1), v)
			v = flush(v)
			VMOVUPS(v, stored)
			return v
		}
		g, w := r.scalar(1), r.scalar(6)
		VMULPS(at(a[3], i), g, g)
		mean := average(at(a[1], i), g, 2)
		VMULPS(g, g, g)
		root := average(at(a[2], i), g, 4)
		VSQRTPS(root, root)
		VFMADD213PS(r.scalar(9), r.scalar(8), root)
		VDIVPS(root, mean, mean)
		VMULPS(at(a[0], i), w, w)
		VFNMADD231PS(mean, r.scalar(7), w)
		VMOVUPS(w, at(a[0], i))
	})
}

func (r routine) pack() {
	dst, rows := word(r.arrayAt(0)), word(r.arrayAt(2))
	cols, panel, gap := word(r.size(1)), word(r.size(2)), word(r.size(3))
	loop(r.label("row"), 1, r.size(0), func(row reg.Register) {
		src, to, edge := element(r.arrayAt(1), at(rows, row)), GP64(), GP64()
		MOVQ(dst, to)
		MOVQ(panel, edge)
		loop(r.label("column"), r.lanes, cols, func(j reg.Register) {
			CMPQ(j, edge)
			JNE(LabelRef(r.label("within")))
			ADDQ(gap, to)
			ADDQ(panel, edge)
			Label(r.label("within"))
			VMOVUPS(r.load(at(src, j)), at(to, j))
		})
		LEAQ(at(dst, panel), dst)
	})
}

// mix holds two vectors of each source in registers, and makes each destination from them in turn.
func (r routine) mix(sources int) {
	src, shift := r.arrays(1, sources), GP64()
	XORQ(shift, shift)
	loop(r.label("repeat"), 1, r.size(0), func(reg.Register) {
		loop(r.label("column"), 2*r.lanes, r.size(1), func(j reg.Register) {
			var x [][2]reg.VecVirtual
			for _, p := range src {
				x = append(x, [2]reg.VecVirtual{r.load(at(p, j)), r.load(at(p, j).Offset(r.bytes()))})
			}
			matrix := word(r.arrayAt(0))
			loop(r.label("sum"), 1, r.size(2), func(i reg.Register) {
				sums, to := [2]reg.VecVirtual{r.vec(), r.vec()}, word(r.arrayAt(1+mostMixed).Idx(i, 8))
				for k := range x {
					weight := r.broadcast(Mem{Base: matrix, Disp: 4 * k})
					for half, sum := range sums {
						if k == 0 {
							VMULPS(x[k][half], weight, sum)
						} else {
							VFMADD231PS(x[k][half], weight, sum)
						}
					}
				}
				ADDQ(shift, to)
				for half, sum := range sums {
					VMOVUPS(sum, at(to, j).Offset(half*r.bytes()))
				}
				ADDQ(U8(4*sources), matrix)
			})
		})
		ADDQ(r.size(3), shift)
		for _, p := range src {
			ADDQ(r.size(4), p)
		}
	})
}
