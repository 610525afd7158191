package cpu

import "slices"

// A loop goes along an axis of two views.
type loop struct{ count, dst, src int }

// loopsOf returns the fewest loops that visit two views of one shape, from the outermost in dst to the innermost.
// There are at least two.
func loopsOf(dst, src *view) []loop {
	var axes []loop
	for axis, size := range dst.shape {
		if size > 1 {
			axes = append(axes, loop{size, dst.strides[axis], src.strides[axis]})
		}
	}
	slices.SortStableFunc(axes, func(a, b loop) int { return b.dst - a.dst })

	loops := []loop{{count: 1}, {count: 1}}
	for _, l := range axes {
		outer := &loops[len(loops)-1]
		if outer.dst == l.count*l.dst && outer.src == l.count*l.src {
			*outer = loop{outer.count * l.count, l.dst, l.src}
		} else {
			loops = append(loops, l)
		}
	}
	return loops
}

// copy appends a step that copies a view to another of its shape. A unit of work is a part of a plane: some lines
// along dst's innermost axis. If src has another axis innermost, the plane includes that, and is transposed.
func (c *compiler) copy(dst, src *view) {
	const unitSize = 8 << 10 // elements
	loops := loopsOf(dst, src)
	inner := loops[len(loops)-1]
	outer := loops[:len(loops)-1]
	second := slices.IndexFunc(outer, func(l loop) bool { return l.src == 1 })
	if second < 0 || inner.src <= 1 {
		second = len(outer) - 1
	}
	lines := outer[second]
	outer = slices.Delete(outer, second, second+1)

	chunk := min(roundUp(ceilDiv(unitSize, inner.count), cacheLine), lines.count)
	chunks := ceilDiv(lines.count, chunk)
	perRow := chunks
	for _, l := range outer {
		perRow *= l.count
	}
	c.addUnits(func(rows int) int { return rows * perRow }, 2*moveCost*chunk*inner.count, func(_, unit int) {
		first := unit % chunks * chunk
		to, from, index := first*lines.dst, first*lines.src, unit/chunks
		for _, l := range slices.Backward(outer) {
			to, from, index = to+index%l.count*l.dst, from+index%l.count*l.src, index/l.count
		}
		part := loop{min(chunk, lines.count-first), lines.dst, lines.src}
		if dst.of.bytes {
			copyPlane(c.set.TransposeBytes, dst.byteRow(index)[to:], src.byteRow(index)[from:], part, inner)
		} else {
			copyPlane(c.set.Transpose, dst.row(index)[to:], src.row(index)[from:], part, inner)
		}
	})
}

func copyPlane[T any](transpose func(dst, src []T, _, _, _, _ int), dst, src []T, lines, inner loop) {
	if inner.dst == 1 && inner.src > 1 && lines.src == 1 {
		transpose(dst, src, inner.count, lines.count, lines.dst, inner.src)
		return
	}
	for line := range lines.count {
		to, from := dst[line*lines.dst:], src[line*lines.src:]
		if inner.dst == 1 && inner.src == 1 {
			copy(to[:inner.count], from)
			continue
		}
		for i := range inner.count {
			to[i*inner.dst] = from[i*inner.src]
		}
	}
}
