package graph

import "slices"

// Pools and resizing are separable: they filter one axis after another.

// A filter says how one place of a result comes from a line of the input.
type filter[T number] struct {
	first, step, count int // the places that it reads
	weights            []T // of those, if it weighs them
	constant           T   // its result, if it reads none
	divisor            T   // of an average
}

// filterBlock is the number of filters that are held at once.
const filterBlock = 1024

// filterAxes fills out from x. Along each of the axes in turn, filterAt describes each place of the result, and apply
// computes it: a run of inner elements, from a block of x that has such a run for each of its places.
func filterAxes[T number](
	out, x []T, from, to, axes []int,
	filterAt func(axis, place int) filter[T], apply func(run, block []T, f *filter[T]),
) {
	if len(axes) == 0 {
		copy(out, x)
	}
	// With the axes that shrink first, nothing in between is larger than both ends.
	shrink := slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return to[axis] >= from[axis] })
	grow := slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return to[axis] < from[axis] })
	slices.Reverse(grow) // the last axis has the shortest runs, so it goes while there are few
	shape := slices.Clone(from)
	for done, axis := range append(shrink, grow...) {
		outer, size, inner := around(shape, axis)
		shape[axis] = to[axis]
		y := out
		if done < len(axes)-1 {
			y = make([]T, Size(shape))
		}
		for start := 0; start < to[axis]; start += filterBlock {
			filters := make([]filter[T], min(filterBlock, to[axis]-start))
			for i := range filters {
				filters[i] = filterAt(axis, start+i)
			}
			for o := range outer {
				runs, block := y[(o*to[axis]+start)*inner:], x[o*size*inner:]
				for i := range filters {
					apply(runs[i*inner:][:inner], block, &filters[i])
				}
			}
		}
		x = y
	}
}

// run returns the i-th run that f reads from a block.
func (f *filter[T]) run(block []T, i, inner int) []T { return block[(f.first+i*f.step)*inner:][:inner] }

// weigh applies a filter that has weights.
func weigh[T number](sums, block []T, f *filter[T]) {
	if f.count == 0 {
		for i := range sums {
			sums[i] = f.constant
		}
	}
	for k, weight := range f.weights {
		for i, v := range f.run(block, k, len(sums)) {
			sums[i] += weight * v
		}
	}
}

// average applies a filter that has a divisor.
func average[T number](sums, block []T, f *filter[T]) {
	for k := range f.count {
		for i, v := range f.run(block, k, len(sums)) {
			sums[i] += v
		}
	}
	for i := range sums {
		sums[i] /= f.divisor
	}
}

// largest applies a filter that takes the maximum of its constant and what it reads.
func largest[T number](best, block []T, f *filter[T]) {
	for i := range best {
		best[i] = f.constant
	}
	for k := range f.count {
		for i, v := range f.run(block, k, len(best)) {
			best[i] = max(best[i], v)
		}
	}
}

// axesFrom returns the axes from the first up to the rank.
func axesFrom(first, rank int) []int {
	axes := make([]int, rank-first)
	for i := range axes {
		axes[i] = first + i
	}
	return axes
}
