package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A routine emits one of the kernels that share an entry point. Its arguments are in the kernel package's operands
// struct: some arrays, some sizes and some scalars. The comment of each routine lists those that it reads, in order.
type routine struct {
	isa
	number   int
	operands reg.Register
}

// These match the constants of the kernel package.
const (
	maxArrays        = 13
	maxSizes         = 11
	maxTransformSide = 6
)

// label makes a label's name unique to this routine.
func (r routine) label(name string) string { return fmt.Sprint(name, r.number) }

func (r routine) arrayAt(i int) Mem { return Mem{Base: r.operands, Disp: 8 * i} }

func (r routine) size(i int) Mem { return r.arrayAt(maxArrays + i) }

// scalar loads a scalar into every lane of a vector.
func (r routine) scalar(i int) reg.VecVirtual { return r.broadcast(r.size(maxSizes).Offset(4 * i)) }

// arrays loads the pointers of n arrays, from index first on.
func (r routine) arrays(first, n int) (pointers []reg.Register) {
	for i := range n {
		pointers = append(pointers, loadWord(r.arrayAt(first+i)))
	}
	return pointers
}

func loadWord(m Mem) reg.Register {
	w := GP64()
	MOVQ(m, w)
	return w
}

// routines emits the shared entry point. The order of the list is that of the kernel package's routine constants.
func (s isa) routines() {
	s.entryPoint("routines", slices.Concat([]func(routine){
		func(r routine) { r.affine(false) },
		func(r routine) { r.affine(true) },
		routine.moments,
		routine.normGradSums,
		routine.normGrad,
		routine.sgd,
		routine.adam,
		routine.pack,
		func(r routine) { r.transform(2) },
		func(r routine) { r.transform(3) },
		func(r routine) { r.transform(4) },
		func(r routine) { r.transform(6) },
		func(r routine) { r.layerNorm(false) },
		func(r routine) { r.layerNorm(true) },
		func(r routine) { r.layerNormGrad(false) },
		func(r routine) { r.layerNormGrad(true) },
		routine.softmax,
		routine.weighKeys,
		routine.scoreGrads,
	}, depthwiseRoutines(), s.combinations(), activations(), activationGrads(), affineActivations()))
}

// entryPoint emits a function that runs the routine with some number in a list.
func (s isa) entryPoint(name string, list []func(routine)) {
	s.begin(name, "func(number int, operands *struct{})")
	number, operands := argument("number"), argument("operands")

	// Each branch halves the list.
	var choose func(lo, hi int)
	choose = func(lo, hi int) {
		if lo+1 == hi {
			list[lo](routine{s, lo, operands})
			end()
			return
		}
		middle := (lo + hi) / 2
		CMPQ(number, U8(middle))
		JGE(LabelRef(fmt.Sprint("from", middle)))
		choose(lo, middle)
		Label(fmt.Sprint("from", middle))
		choose(middle, hi)
	}
	choose(0, len(list))
}

// eachPixel runs body for each vector of each pixel, with its address in each array. The first byChannel arrays have a
// value for each channel, and the next byPixel have one for each channel of each pixel. Sizes: pixels, channels.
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

// affine emits Set.Affine. Arrays: scale, shift, dst, x, and if it adds, addend. Scalar: the least result.
func (r routine) affine(adds bool) {
	floor := r.scalar(0)
	arrays := 2
	if adds {
		arrays++
	}
	r.eachPixel(2, arrays, func(channel, pixel []Mem) {
		v := r.load(pixel[1])
		VFMADD213PS(channel[1], r.load(channel[0]), v)
		if adds {
			VADDPS(pixel[2], v, v)
		}
		VMAXPS(v, floor, v) // with the operands in this order, a NaN is kept
		VMOVUPS(v, pixel[0])
	})
}

// addTo adds x to sum, and x × y to product. It overwrites x and y.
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

// moments emits Set.Moments. Arrays: sums, squares, the first pixel, x.
func (r routine) moments() {
	r.eachPixel(3, 1, func(channel, pixel []Mem) {
		d := r.difference(pixel[0], channel[2])
		again := r.vec()
		VMOVAPS(d, again)
		r.addTo(channel[0], channel[1], d, again)
	})
}

// normGradSums emits Set.NormGradSums. Arrays: sums, products, scale, shift, mean, dst, grad, x, mask.
func (r routine) normGradSums() {
	zero := r.zero(r.vec())
	r.eachPixel(5, 4, func(channel, pixel []Mem) {
		reluInput := r.load(pixel[3])
		VFMADD213PS(channel[3], r.load(channel[2]), reluInput)
		g := r.masked(r.load(pixel[1]), r.compare(reluInput, notLessOrEqual, zero))
		d := r.difference(pixel[2], channel[4])
		VMOVUPS(g, pixel[0])
		r.addTo(channel[0], channel[1], g, d)
	})
}

// normGrad emits Set.NormGrad. Arrays: mean, slope, shift, scale, dst, grad, x.
func (r routine) normGrad() {
	r.eachPixel(4, 3, func(channel, pixel []Mem) {
		v := r.difference(pixel[2], channel[0])
		VFMADD213PS(channel[2], r.load(channel[1]), v)
		VFMADD231PS(channel[3], r.load(pixel[1]), v)
		VMOVUPS(v, pixel[0])
	})
}

// flusher returns a function that zeroes each lane whose magnitude is at most the first scalar.
func (r routine) flusher() func(reg.VecVirtual) reg.VecVirtual {
	floor, sign := r.scalar(0), r.constant(1<<31)
	return func(v reg.VecVirtual) reg.VecVirtual {
		size := r.vec()
		VANDNPS(v, sign, size)
		return r.masked(v, r.compare(size, notLessOrEqual, floor))
	}
}

// sgd emits Set.SGD. Arrays: weight, velocity, grad. Size: their length. Scalars: Negligible, and the fields of SGD.
func (r routine) sgd() {
	arrays := r.arrays(0, 3)
	weight, velocity, grad := arrays[0], arrays[1], arrays[2]
	flush := r.flusher()
	scale, decay, momentum := r.scalar(1), r.scalar(2), r.scalar(3)
	velocityRate, gradientRate := r.scalar(4), r.scalar(5)

	loop(r.label("next"), r.lanes, r.size(0), func(i reg.Register) {
		w, v := r.load(at(weight, i)), r.load(at(velocity, i))
		g := r.vec()
		VMULPS(at(grad, i), scale, g)
		VFMADD231PS(w, decay, g)

		VFMADD213PS(g, momentum, v)
		v = flush(v)
		VMOVUPS(v, at(velocity, i))

		VFNMADD231PS(v, velocityRate, w)
		VFNMADD231PS(g, gradientRate, w)
		VMOVUPS(w, at(weight, i))
	})
}

// adam emits Set.Adam. Arrays: weight, mean, square, grad. Size: their length.
// Scalars: Negligible, and the fields of Adam. There are too many to keep in registers, so each is loaded as needed.
func (r routine) adam() {
	const scale, beta1, beta2, weightScale, stepSize, rootScale, eps = 1, 2, 4, 6, 7, 8, 9 // indices of scalars
	arrays := r.arrays(0, 4)
	weights, means, squares, grads := arrays[0], arrays[1], arrays[2], arrays[3]
	flush := r.flusher()

	// average moves a stored average towards x. The scalar after a beta is one minus it.
	average := func(stored Mem, x reg.VecVirtual, beta int) reg.VecVirtual {
		v := r.scalar(beta)
		VMULPS(stored, v, v)
		VFMADD231PS(x, r.scalar(beta+1), v)
		v = flush(v)
		VMOVUPS(v, stored)
		return v
	}

	loop(r.label("next"), r.lanes, r.size(0), func(i reg.Register) {
		g, w := r.scalar(scale), r.scalar(weightScale)
		VMULPS(at(grads, i), g, g)
		mean := average(at(means, i), g, beta1)

		VMULPS(g, g, g)
		root := average(at(squares, i), g, beta2)
		VSQRTPS(root, root)
		VFMADD213PS(r.scalar(eps), r.scalar(rootScale), root)

		VDIVPS(root, mean, mean)
		VMULPS(at(weights, i), w, w)
		VFNMADD231PS(mean, r.scalar(stepSize), w)
		VMOVUPS(w, at(weights, i))
	})
}

// pack emits Set.Pack. Arrays: dst, src, rows.
// Sizes: rows, columns, the width of a panel, and panelStep less that width, in bytes.
func (r routine) pack() {
	dst, rows := loadWord(r.arrayAt(0)), loadWord(r.arrayAt(2))
	cols, panel, gap := loadWord(r.size(1)), loadWord(r.size(2)), loadWord(r.size(3))
	loop(r.label("row"), 1, r.size(0), func(row reg.Register) {
		src := element(r.arrayAt(1), at(rows, row))
		to := GP64()
		edge := GP64() // the column at which the next panel begins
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

// transform emits Set.Transform for a number of sources. Arrays: the matrix, the sources, and from 1+maxTransformSide
// on, the destinations. Sizes: Count, Length, destinations, and DstStep and SrcStep in bytes.
//
// It holds two vectors of each source in registers, and makes each destination from them in turn.
func (r routine) transform(sources int) {
	src := r.arrays(1, sources)
	shift := GP64() // of this repeat in each destination, in bytes
	XORQ(shift, shift)
	loop(r.label("repeat"), 1, r.size(0), func(reg.Register) {
		loop(r.label("column"), 2*r.lanes, r.size(1), func(j reg.Register) {
			var x [][2]reg.VecVirtual
			for _, p := range src {
				x = append(x, [2]reg.VecVirtual{r.load(at(p, j)), r.load(at(p, j).Offset(r.bytes()))})
			}
			matrix := loadWord(r.arrayAt(0))
			loop(r.label("sum"), 1, r.size(2), func(i reg.Register) {
				sums := [2]reg.VecVirtual{r.vec(), r.vec()}
				to := loadWord(r.arrayAt(1+maxTransformSide).Idx(i, 8))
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
