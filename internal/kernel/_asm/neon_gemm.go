package main

// This file emits the GEMM microkernel for NEON.

import (
	"fmt"
	"strings"
)

// tiles emits the GEMM microkernel: one function with a loop for each shape of tile, which its arguments choose.
func (n *neon) tiles(name string, interleaved bool) {
	n.begin(name, "t", "rows", "vectors")
	for i, most := range neonMaxTileRows {
		wider := fmt.Sprint("wider", i+1)
		n.op("CMP $%d, R2", i+1)
		n.op("BNE %s", wider)
		for rows := most; rows >= 1; rows-- {
			shorter := fmt.Sprintf("shorter%dx%d", rows, i+1)
			n.op("CMP $%d, R1", rows)
			n.op("BNE %s", shorter)
			n.tile(rows, i+1, interleaved)
			n.op("RET")
			n.label(shorter)
		}
		n.label(wider)
	}
	n.op("RET")
}

// tile emits a loop down a column of tiles, each summed wholly in registers. R0 points to the tile struct.
func (n *neon) tile(rows, vectors int, interleaved bool) {
	const (
		c, addend, table, count, prefetch    = "R1", "R2", "R3", "R4", "R5"
		prefetchStep, aStep, bStep, cStep    = "R6", "R7", "R8", "R9"
		tap, taps, offset, b, steps, scratch = "R10", "R11", "R12", "R13", "R14", "R15"

		right, left = 24, 28 // four vector registers each, above the sums
	)
	a := strings.Fields("R16 R17 R19 R20 R21 R22 R23 R24 R25")[:rows] // a pointer for each row; R18 is reserved
	width := 2 * vectors                                              // registers in a row of sums
	label := func(name string) string { return fmt.Sprintf("%s%dx%d", name, rows, vectors) }
	field := func(name, to string) { n.op("MOVD tile_%s(R0), %s", name, to) }
	// The rows of a tile lie too far apart for the hardware to prefetch.
	prefetchRows := func(pointer string) {
		if interleaved {
			return
		}
		n.op("MOVD %s, %s", pointer, scratch)
		for range rows {
			n.op("PRFM (%s), PLDL2KEEP", scratch)
			n.op("ADD %s, %s", cStep, scratch)
		}
	}

	field("c", c)
	field("addend", addend)
	field("rows", table)
	field("count", count)
	field("prefetch", prefetch)
	field("prefetchStep", prefetchStep)
	field("aStep", aStep)
	field("bStep", bStep)
	field("cStep", cStep)
	n.op("LSL $2, %s", aStep)

	// Start each sum from the bias plus the addend.
	n.label(label("tile"))
	for v := range width {
		n.zero(v)
	}
	field("bias", scratch)
	n.op("CBZ %s, %s", scratch, label("nobias"))
	n.load(0, width, scratch)
	n.label(label("nobias"))
	for v := width; v < rows*width; v++ {
		n.op("VMOV V%d.B16, V%d.B16", v%width, v)
	}
	n.op("CBZ %s, %s", addend, label("noaddend"))
	for m := range rows {
		n.load(right, width, addend)
		n.op("ADD %s, %s", cStep, addend)
		for v := range width {
			n.encode(fadd, m*width+v, m*width+v, right+v)
		}
	}
	prefetchRows(addend)
	n.label(label("noaddend"))
	prefetchRows(c)

	// Find each row of a.
	field("a", scratch)
	for _, row := range a {
		n.op("MOVW.P 4(%s), %s", table, row)
		n.op("ADD %s<<2, %s, %[1]s", row, scratch)
	}
	field("taps", tap)
	field("tapCount", taps)

	n.label(label("tap"))
	n.op("LDPSW.P 8(%s), (%s, %s)", tap, offset, b)
	n.op("LSL $2, %s", offset)
	field("b", scratch)
	n.op("ADD %s<<2, %s, %[1]s", b, scratch)
	field("depth", steps)

	// Each step loads one row of b, and multiplies it by an element of each row of a.
	n.label(label("depth"))
	n.load(right, width, b)
	for m, row := range a {
		if interleaved {
			x := left + 2*(m%2)
			n.op("ADD %s, %s, %s", offset, row, scratch)
			n.load(x, 2, scratch)
			for v := range width {
				n.encode(fmla, m*width+v, right+v, x+v%2)
			}
			continue
		}
		x := left + m%4
		n.op("FMOVS (%s)(%s), F%d", row, offset, x)
		for v := range width {
			n.encode(fmlaLane, m*width+v, right+v, x)
		}
	}
	if !interleaved {
		n.op("PRFM (%s), PLDL2KEEP", prefetch)
		n.op("ADD %s, %s", prefetchStep, prefetch)
	}
	n.op("ADD %s, %s", aStep, offset)
	n.op("ADD %s, %s", bStep, b)
	n.repeat(label("depth"), steps, 1)
	n.repeat(label("tap"), taps, 1)

	// Apply any ReLU, and store the tile.
	field("relu", scratch)
	n.op("CBZ %s, %s", scratch, label("norelu"))
	n.zero(right)
	for v := range rows * width {
		n.encode(fmax, v, v, right)
	}
	n.label(label("norelu"))
	for m := range rows {
		n.store(m*width, width, c)
		n.op("ADD %s, %s", cStep, c)
	}
	n.repeat(label("tile"), count, 1)
}
