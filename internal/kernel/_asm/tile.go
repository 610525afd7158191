package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// tileFields are the words of the kernel package's tile struct, in order.
var tileFields = []string{
	"c", "a", "b", "bias", "start", "rows", "taps", "count", "tapCount", "depth", "aStep", "bStep", "cStep", "rectify", "ahead", "aheadStep",
}

// An operand turns an element of the left operand into a vector.
type operand func(Mem) reg.VecVirtual

// tiles emits one routine with a loop for each shape of tile.
func (s isa) tiles(name string, left operand, prefetch bool) {
	s.begin(name, "func(t *struct{}, rows, vectors int)")

	// The arguments move to the frame, which leaves the general registers to the rows.
	t, arg := argument("t"), frame{}
	for i, name := range tileFields {
		word := GP64()
		arg[name] = AllocLocal(8)
		MOVQ(Mem{Base: t, Disp: 8 * i}, word)
		MOVQ(word, arg[name])
	}
	last := GP64()
	arg["tapsEnd"] = AllocLocal(8)
	LEAQ(Mem{Base: arg.fetch("taps"), Index: arg.fetch("tapCount"), Scale: 8}, last)
	MOVQ(last, arg["tapsEnd"])

	rows, vectors := argument("rows"), argument("vectors")
	for i, most := range s.tileRows {
		wider := fmt.Sprint("wider", i+1)
		CMPQ(vectors, U8(i+1))
		JNE(LabelRef(wider))
		for n := most; n >= 1; n-- {
			shorter := fmt.Sprintf("shorter%dx%d", n, i+1)
			CMPQ(rows, U8(n))
			JNE(LabelRef(shorter))
			s.tile(arg, n, i+1, left, prefetch)
			end()
			Label(shorter)
		}
		Label(wider)
	}
	RET()
}

// A frame gives the place on the stack of each named word.
type frame map[string]Mem

func (f frame) fetch(name string) reg.Register {
	r := GP64()
	MOVQ(f[name], r)
	return r
}

// tile emits a loop down a column of tiles, each summed wholly in registers.
func (s isa) tile(arg frame, rows, vectors int, left operand, prefetch bool) {
	label := func(name string) string { return fmt.Sprintf("%s%dx%d", name, rows, vectors) }
	sums := make([][]reg.VecVirtual, rows)
	for m := range sums {
		for range vectors {
			sums[m] = append(sums[m], s.vec())
		}
	}
	walk := func(pointer reg.Register, visit func(sum reg.VecVirtual, m Mem)) {
		for _, row := range sums {
			for v, sum := range row {
				visit(sum, Mem{Base: pointer, Disp: v * s.bytes()})
			}
			ADDQ(arg["cStep"], pointer)
		}
	}
	// The rows of a tile lie too far apart for the processor to see them coming.
	fetch := func(pointer reg.Register) {
		walk(pointer, func(_ reg.VecVirtual, m Mem) {
			if m.Disp%64 == 0 {
				PREFETCHT1(m)
			}
		})
	}
	// when emits body, to be run with a pointer that is not nil.
	when := func(name string, body func(pointer reg.Register)) {
		pointer := arg.fetch(name)
		TESTQ(pointer, pointer)
		JZ(LabelRef(label("no" + name)))
		body(pointer)
		Label(label("no" + name))
	}

	ahead := arg.fetch("ahead")
	Label(label("tile"))
	for _, sum := range slices.Concat(sums...) {
		s.zero(sum)
	}
	when("bias", func(bias reg.Register) {
		for _, row := range sums {
			for v, sum := range row {
				VMOVUPS(Mem{Base: bias, Disp: v * s.bytes()}, sum)
			}
		}
	})
	when("start", func(start reg.Register) {
		walk(start, func(sum reg.VecVirtual, m Mem) { VADDPS(m, sum, sum) })
		MOVQ(start, arg["start"])
		if prefetch {
			fetch(start)
		}
	})
	if prefetch {
		fetch(arg.fetch("c"))
	}

	table, a := arg.fetch("rows"), make([]reg.Register, rows)
	for m := range a {
		a[m] = element(arg["a"], Mem{Base: table, Disp: 4 * m})
	}
	ADDQ(U8(4*rows), arg["rows"])

	tap := arg.fetch("taps")
	Label(label("tap"))
	offset := GP64()
	MOVLQSX(Mem{Base: tap}, offset)
	b, steps := element(arg["b"], Mem{Base: tap, Disp: 4}), arg.fetch("depth")
	Label(label("depth"))
	right := make([]reg.VecVirtual, vectors)
	for v := range right {
		right[v] = s.load(Mem{Base: b, Disp: v * s.bytes()})
	}
	for m, row := range sums {
		x := left(at(a[m], offset))
		for v, sum := range row {
			VFMADD231PS(right[v], x, sum)
		}
	}
	if prefetch {
		PREFETCHT1(Mem{Base: ahead})
		ADDQ(arg["aheadStep"], ahead)
	}
	ADDQ(arg["aStep"], offset)
	ADDQ(arg["bStep"], b)
	DECQ(steps)
	JNZ(LabelRef(label("depth")))
	ADDQ(U8(8), tap)
	CMPQ(tap, arg["tapsEnd"])
	JCS(LabelRef(label("tap")))

	when("rectify", func(reg.Register) {
		zero := s.zero(s.vec())
		for _, sum := range slices.Concat(sums...) {
			VMAXPS(sum, zero, sum) // in this order, a NaN passes
		}
	})
	c := arg.fetch("c")
	walk(c, func(sum reg.VecVirtual, m Mem) { VMOVUPS(sum, m) })
	MOVQ(c, arg["c"])
	DECQ(arg["count"])
	JNZ(LabelRef(label("tile")))
}
