package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// intTileFields are the words of the kernel package's intTile struct, in order.
var intTileFields = []string{
	"sums", "a", "rows", "weights", "offsets", "runs", "start", "count", "steps", "prefetch", "prefetchStep",
}

// These match the kernel package's intTileRows and SumStep.
const (
	intTileRows  = 6
	sumStepBytes = 4 * 64
)

// intTiles emits the microkernel of IntGEMM: one function with a loop for each shape of tile, which its arguments
// choose. For AVX-512 it needs VNNI.
func (s isa) intTiles(widths ...int) {
	s.begin("intTiles", "func(t *struct{}, rows, vectors int)")
	fields, t := frame{}, argument("t")
	for i, name := range intTileFields {
		fields[name] = AllocLocal(8)
		MOVQ(loadWord(Mem{Base: t, Disp: 8 * i}), fields[name])
	}

	shape := argument("vectors")
	SHLQ(U8(3), shape)
	ADDQ(argument("rows"), shape)
	for _, vectors := range widths {
		for rows := intTileRows; rows >= 1; rows-- {
			t := intTile{isa: s, fields: fields, rows: rows, vectors: vectors}
			CMPQ(shape, U8(vectors<<3+rows))
			JNE(LabelRef(t.label("other")))
			t.emit()
			end()
			Label(t.label("other"))
		}
	}
	RET()
}

// An intTile emits a loop down a column of tiles of one shape.
type intTile struct {
	isa
	fields        frame
	rows, vectors int

	a                                []reg.Register // for each row
	sums, weights, offsets, prefetch reg.Register
}

func (t *intTile) label(name string) string { return fmt.Sprintf("%s%dx%d", name, t.rows, t.vectors) }

func (t *intTile) emit() {
	t.sums, t.prefetch = t.fields.load("sums"), t.fields.load("prefetch")
	Label(t.label("tile"))
	rows := t.fields.load("rows")
	for m := range t.rows {
		t.a = append(t.a, GP64())
		MOVLQSX(Mem{Base: rows, Disp: 4 * m}, t.a[m])
		ADDQ(t.fields["a"], t.a[m])
	}
	ADDQ(U8(4*t.rows), t.fields["rows"])
	t.weights, t.offsets = t.fields.load("weights"), t.fields.load("offsets")

	var registers []reg.VecVirtual // by row, and then by vector
	for range t.rows * t.vectors {
		registers = append(registers, t.vec())
	}
	if t.opmasks {
		t.sumDirectly(registers)
	} else {
		t.sumInRuns(registers)
	}

	ADDQ(U32(t.rows*sumStepBytes), t.sums)
	DECQ(t.fields["count"])
	JNZ(LabelRef(t.label("tile")))
}

// place returns the address of one of the tile's vectors of sums.
func (t *intTile) place(i int) Mem {
	return Mem{Base: t.sums, Disp: i/t.vectors*sumStepBytes + i%t.vectors*t.bytes()}
}

// step loads the next four weights of each column, and the four bytes of each row that they multiply.
// It visits each row's bytes, with its part of some registers.
func (t *intTile) step(registers []reg.VecVirtual, visit func(row, weights []reg.VecVirtual, bytes reg.VecVirtual)) {
	offset := GP64()
	MOVLQSX(Mem{Base: t.offsets}, offset)
	var weights []reg.VecVirtual
	for v := range t.vectors {
		weights = append(weights, t.load(Mem{Base: t.weights, Disp: v * t.bytes()}))
	}
	for m, a := range t.a {
		visit(registers[m*t.vectors:][:t.vectors], weights, t.result(VPBROADCASTD, byteAt(a, offset)))
	}
	ADDQ(U32(t.vectors*t.bytes()), t.weights)
	ADDQ(U8(4), t.offsets)
}

func (t *intTile) fetchAhead() {
	PREFETCHT1(Mem{Base: t.prefetch})
	ADDQ(t.fields["prefetchStep"], t.prefetch)
}

// sumDirectly keeps the sums in registers, and adds four products to each in one instruction.
func (t *intTile) sumDirectly(sums []reg.VecVirtual) {
	start := t.fields.load("start")
	for i, sum := range sums {
		VMOVUPS(Mem{Base: start, Disp: i % t.vectors * t.bytes()}, sum)
	}
	left := t.fields.load("steps")
	Label(t.label("step"))
	t.step(sums, func(row, weights []reg.VecVirtual, bytes reg.VecVirtual) {
		for v, sum := range row {
			VPDPBUSD(weights[v], bytes, sum)
		}
	})
	t.fetchAhead()
	DECQ(left)
	JNZ(LabelRef(t.label("step")))
	for i, sum := range sums {
		VMOVUPS(sum, t.place(i))
	}
}

// sumInRuns keeps the sums in memory. The registers hold the 16-bit sums of one run, which it then widens and adds.
func (t *intTile) sumInRuns(partial []reg.VecVirtual) {
	runs, length := t.fields.load("runs"), GP64()
	MOVBQZX(Mem{Base: runs}, length)
	// run emits one, and adds it to the sums so far. It leaves the flags of a test of the next one's length.
	run := func(name string, soFar func(i int) Mem) {
		t.sumRun(name, partial, length)
		ones := t.load(repeated[int16](1))
		for i, p := range partial {
			VPMADDWD(ones, p, p)
			VPADDD(soFar(i), p, p)
			VMOVUPS(p, t.place(i))
		}
		t.fetchAhead()
		INCQ(runs)
		MOVBQZX(Mem{Base: runs}, length)
		TESTQ(length, length)
	}

	start := t.fields.load("start")
	run("first", func(i int) Mem { return Mem{Base: start, Disp: i % t.vectors * t.bytes()} })
	JZ(LabelRef(t.label("summed")))
	Label(t.label("run"))
	run("later", t.place)
	JNZ(LabelRef(t.label("run")))
	Label(t.label("summed"))
}

// sumRun sets partial to the 16-bit sums of some steps. It overwrites their number.
func (t *intTile) sumRun(name string, partial []reg.VecVirtual, steps reg.Register) {
	last := steps // where offsets will be after them
	LEAQ(at(t.offsets, steps), last)
	t.step(partial, func(row, weights []reg.VecVirtual, bytes reg.VecVirtual) {
		for v, sum := range row {
			VPMADDUBSW(weights[v], bytes, sum)
		}
	})
	CMPQ(t.offsets, last)
	JEQ(LabelRef(t.label(name + "done")))
	Label(t.label(name))
	t.step(partial, func(row, weights []reg.VecVirtual, bytes reg.VecVirtual) {
		var products []reg.VecVirtual
		for _, w := range weights {
			products = append(products, t.result(VPMADDUBSW, w, bytes))
		}
		for v, sum := range row {
			VPADDW(products[v], sum, sum)
		}
	})
	CMPQ(t.offsets, last)
	JNE(LabelRef(t.label(name)))
	Label(t.label(name + "done"))
}
