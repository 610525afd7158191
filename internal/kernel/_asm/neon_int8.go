package main

import (
	"fmt"
	"math"
	"strings"
)

// An instruction here that has only two registers ignores the third, which must be 0.
var (
	sdotLane = encoding{0x4f80e000, "sdot v%d.4s, v%d.16b, v%d.4b[0]"}
	fmin     = encoding{0x4ea0f400, "fmin v%d.4s, v%d.4s, v%d.4s"}   // keeps a NaN
	fmaxnm   = encoding{0x4e20c400, "fmaxnm v%d.4s, v%d.4s, v%d.4s"} // drops a NaN
	fmul     = encoding{0x6e20dc00, "fmul v%d.4s, v%d.4s, v%d.4s"}
	usubl    = encoding{0x2e202000, "usubl v%d.8h, v%d.8b, v%d.8b"}
	sqadd    = encoding{0x4e600c00, "sqadd v%d.8h, v%d.8h, v%d.8h"}
	scvtf    = encoding{0x4e21d800, "scvtf v%[1]d.4s, v%[2]d.4s"}
	fcvtns   = encoding{0x4e21a800, "fcvtns v%[1]d.4s, v%[2]d.4s"}
	sqxtun   = encoding{0x2e212800, "sqxtun v%[1]d.8b, v%[2]d.8h"}

	// These are for the low and the high half of the 16-bit register.
	sxtl  = [2]encoding{{0x0f10a400, "sxtl v%[1]d.4s, v%[2]d.4h"}, {0x4f10a400, "sxtl2 v%[1]d.4s, v%[2]d.8h"}}
	sqxtn = [2]encoding{{0x0e614800, "sqxtn v%[1]d.4h, v%[2]d.4s"}, {0x4e614800, "sqxtn2 v%[1]d.8h, v%[2]d.4s"}}
)

// intTiles emits the microkernel of IntGEMM, as [isa.intTiles] does. It needs the dot product instructions.
func (n *neon) intTiles() {
	n.begin("intTilesNEON", "t", "rows", "vectors")
	n.op("ADD R2<<3, R1")
	for vectors := 2; vectors >= 1; vectors-- {
		for rows := intTileRows; rows >= 1; rows-- {
			other := fmt.Sprintf("other%dx%d", rows, vectors)
			n.op("CMP $%d, R1", vectors<<3+rows)
			n.op("BNE %s", other)
			n.intTile(rows, vectors)
			n.op("RET")
			n.label(other)
		}
	}
	n.op("RET")
}

// intTile emits a loop down a column of tiles. Both factors must be signed, so it takes 128 from each byte of a.
func (n *neon) intTile(rows, vectors int) {
	const (
		sums, table, count, prefetch, prefetchStep = "R1", "R2", "R3", "R4", "R5"
		weights, offsets, offset, steps, scratch   = "R6", "R7", "R8", "R9", "R10"

		right, left, signs = 24, 28, 31
	)
	a, width := strings.Fields("R11 R12 R13 R14 R15 R16")[:rows], 2*vectors
	label := func(name string) string { return fmt.Sprintf("%s%dx%d", name, rows, vectors) }
	field := func(name, to string) { n.op("MOVD intTile_%s(R0), %s", name, to) }
	field("sums", sums)
	field("rows", table)
	field("count", count)
	field("prefetch", prefetch)
	field("prefetchStep", prefetchStep)
	n.op("VMOVI $128, V%d.B16", signs)

	n.label(label("tile"))
	field("start", scratch)
	for m := range rows {
		n.load(m*width, width, scratch)
	}
	field("a", scratch)
	for _, row := range a {
		n.op("MOVW.P 4(%s), %s", table, row)
		n.op("ADD %s, %s", scratch, row)
	}
	field("weights", weights)
	field("offsets", offsets)
	field("steps", steps)

	n.label(label("step"))
	n.op("MOVW.P 4(%s), %s", offsets, offset)
	n.load(right, width, weights)
	for m, row := range a {
		x := left + m%3
		n.op("FMOVS (%s)(%s), F%d", row, offset, x)
		n.op("VEOR V%d.B8, V%d.B8, V%[2]d.B8", signs, x)
		for v := range width {
			n.encode(sdotLane, m*width+v, right+v, x)
		}
	}
	n.op("PRFM (%s), PLDL2KEEP", prefetch)
	n.op("ADD %s, %s", prefetchStep, prefetch)
	n.op("ADD $%d, %s", 16*width, weights)
	n.repeat(label("step"), steps, 1)

	for m := range rows {
		n.store(m*width, width, sums)
		n.op("ADD $%d, %s", sumStepBytes, sums)
	}
	n.repeat(label("tile"), count, 1)
}

// requantize emits Set.Requantize for Clip, with the operands of [isa.requantize].
func (n *neon) requantize() {
	const (
		rows, columns, flags, column = "R1", "R2", "R3", "R4"
		sums, first, element         = "R5", "R6", "R7" // first and element are indices in the addend and the result
		scratch                      = "R8"

		y, x, factor                                 = 0, 2, 4 // two registers each
		lo, hi, addendScale, addendZero, zero, least = 6, 7, 8, 9, 10, 11
	)
	// find points scratch to an element of an array, and pair loads eight of 4 bytes from there.
	find := func(array int, index string, shift int) {
		n.array(array, scratch)
		n.op("ADD %s<<%d, %s", index, shift, scratch)
	}
	pair := func(v, array int, index string) {
		find(array, index, 2)
		n.load(v, 2, scratch)
	}
	// both applies an instruction to each register of a pair. Its last operand is a pair if step is 1.
	both := func(e encoding, dst, a, b, step int) {
		n.encode(e, dst, a, b)
		n.encode(e, dst+1, a+1, b+step)
	}
	unless := func(flag int, label string) {
		n.op("TST $%d, %s", flag, flags)
		n.op("BEQ %s", label)
	}

	n.begin("requantizeNEON", "o")
	for i, v := range []int{lo, hi, addendScale, addendZero, zero} {
		n.op("FMOVS (operands_scalars+%d)(R0), F%d", 4*i, v)
		n.op("VDUP V%d.S[0], V%[1]d.S4", v)
	}
	n.op("VDUP V%d.B[0], V%[1]d.B8", addendZero)
	n.op("MOVD $%#x, %s", math.Float32bits(-256), scratch)
	n.op("VDUP %s, V%d.S4", scratch, least)
	n.array(0, sums)
	n.size(0, rows)
	n.size(1, columns)
	n.size(4, flags)
	n.op("MOVD ZR, %s", first)

	n.label("row")
	n.op("MOVD ZR, %s", column)
	n.label("column")
	n.op("ADD %s, %s, %s", column, first, element)
	n.op("ADD %s<<2, %s, %s", column, sums, scratch)
	n.load(x, 2, scratch)
	pair(factor, 1, column)
	pair(y, 2, column)
	both(scvtf, x, x, 0, 0)
	both(fmla, y, x, factor, 1)

	unless(floatAddend, "nofloats")
	pair(x, 3, element)
	both(fadd, y, y, x, 1)
	n.label("nofloats")
	unless(byteAddend, "nobytes")
	find(3, element, 0)
	n.op("FMOVD (%s), F%d", scratch, factor)
	n.encode(usubl, factor, factor, addendZero)
	n.encode(sxtl[0], x, factor, 0)
	n.encode(sxtl[1], x+1, factor, 0)
	both(scvtf, x, x, 0, 0)
	both(fmla, y, x, addendScale, 0)
	n.label("nobytes")
	both(fmax, y, y, lo, 0)
	both(fmin, y, y, hi, 0)

	unless(byteResult, "floats")
	pair(factor, 5, column)
	both(fmul, y, y, factor, 1)
	both(fmaxnm, y, y, least, 0)
	both(fcvtns, y, y, 0, 0)
	n.encode(sqxtn[0], x, y, 0)
	n.encode(sqxtn[1], x, y+1, 0)
	n.encode(sqadd, x, x, zero)
	n.encode(sqxtun, x, x, 0)
	find(4, element, 0)
	n.op("FMOVD F%d, (%s)", x, scratch)
	n.op("B next")
	n.label("floats")
	find(4, element, 2)
	n.store(y, 2, scratch)

	n.label("next")
	n.op("ADD $8, %s", column)
	n.op("CMP %s, %s", columns, column)
	n.op("BLT column")
	n.size(2, scratch)
	n.op("ADD %s<<2, %s", scratch, sums)
	n.size(3, scratch)
	n.op("ADD %s, %s", scratch, first)
	n.repeat("row", rows, 1)
	n.op("RET")
}
