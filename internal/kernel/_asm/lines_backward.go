package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// layerNormGrad emits Set.LayerNormGrad. Arrays: dst, x, the tail's marks, grad, scale, the sums for the scale and for
// the shift, and if it adds, addend. Sizes: as for eachLine. Scalars: the length of a line, and eps.
func (r routine) layerNormGrad(adds bool) {
	const together = interleaved / 2 // since there are three sums at once
	grad, scale := loadWord(r.arrayAt(3)), loadWord(r.arrayAt(4))
	scaleSums, shiftSums := loadWord(r.arrayAt(5)), loadWord(r.arrayAt(6))
	var addend reg.Register
	if adds {
		addend = loadWord(r.arrayAt(7))
	}
	average := func(sums vectors) vectors { return r.over(r.foldLanes(VADDPS, sums), vectors{r.scalar(0)}) }

	r.eachLine(func(dst, x reg.Register) {
		sums := r.copies(number(0), interleaved)
		r.along("sum", interleaved, func(s stretch) { r.update(VADDPS, s.of(x), sums, sums[:s.n]) })
		mean := average(sums)

		squares, grads := r.copies(number(0), together), r.copies(number(0), together)
		products := r.copies(number(0), together)
		r.along("moments", together, func(s stretch) {
			d, g := s.padded(r.minus(s.of(x), mean), 0), r.times(s.of(grad), s.of(scale))
			r.update(VFMADD231PS, d, d, squares[:s.n])
			r.update(VFMADD231PS, d, g, products[:s.n])
			r.update(VADDPS, g, grads, grads[:s.n])
		})
		deviation := r.apply(VADDPS, average(squares), vectors{r.scalar(1)})
		VSQRTPS(deviation[0], deviation[0])
		inverse := r.over(number(1), deviation)
		throughMean, throughVariance := average(grads), r.times(average(products), inverse)

		r.along("result", together, func(s stretch) {
			g, z := r.loadAll(s.of(grad)), r.times(r.minus(s.of(x), mean), inverse)
			s.store(r.update(VFMADD231PS, g, z, r.loadAll(s.of(scaleSums))), scaleSums)
			s.store(r.apply(VADDPS, s.of(shiftSums), g), shiftSums)
			r.update(VFMSUB132PS, s.of(scale), throughMean, g)
			g = r.times(r.update(VFNMADD231PS, throughVariance, z, g), inverse)
			if adds {
				g = r.apply(VADDPS, s.of(addend), g)
			}
			s.store(g, dst)
		})
		ADDQ(r.size(2), grad)
		if adds {
			ADDQ(r.size(2), addend)
		}
	})
}

// scoreGrads emits the kernel package's function of that name. Arrays: weights, grads, sums.
// Sizes: keys, queries, and the step between keys in bytes. Scalars: leastWeight, and the scale.
func (r routine) scoreGrads() {
	arrays, step := r.arrays(0, 3), loadWord(r.size(2))
	flush := r.flusher()
	loop(r.label("queries"), r.lanes, r.size(1), func(i reg.Register) {
		inverse := r.over(number(1), r.atLeast(vectors{at(arrays[2], i)}, number(1)))
		sums := r.copies(number(0), interleaved)
		r.strided("weigh", r.size(0), step, arrays[:2], func(places ...vectors) {
			weights := r.times(inverse, places[0])
			for j, w := range weights {
				weights[j] = flush(w.(reg.VecVirtual))
			}
			storeAll(weights, places[0])
			r.update(VFMADD231PS, places[1], weights, sums[:len(weights)])
		})
		mean, scale := r.fold(VADDPS, sums), vectors{r.scalar(1)}
		r.strided("result", r.size(0), step, arrays[:2], func(places ...vectors) {
			storeAll(r.times(r.times(r.minus(places[1], mean), scale), places[0]), places[1])
		})
		ADDQ(U8(r.bytes()), arrays[0])
		ADDQ(U8(r.bytes()), arrays[1])
	})
}
