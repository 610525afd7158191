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
	"c", "a", "b", "bias", "addend", "rows", "taps",
	"count", "tapCount", "depth", "aStep", "bStep", "cStep", "relu", "prefetch", "prefetchStep",
}

// A leftLoader reads the left operand of a GEMM into a vector: one element in every lane, or if the GEMM is
// interleaved, a lane each.
type leftLoader func(Mem) reg.VecVirtual

// tiles emits the GEMM microkernel: one function with a loop for each shape of tile, which its arguments choose.
func (s isa) tiles(name string, loadLeft leftLoader, prefetches bool) {
	s.begin(name, "func(t *struct{}, rows, vectors int)")
	fields := copyTileToStack(argument("t"))

	rows, vectors := argument("rows"), argument("vectors")
	for i, maxRows := range s.maxTileRows {
		wider := fmt.Sprint("wider", i+1)
		CMPQ(vectors, U8(i+1))
		JNE(LabelRef(wider))
		for n := maxRows; n >= 1; n-- {
			shorter := fmt.Sprintf("shorter%dx%d", n, i+1)
			CMPQ(rows, U8(n))
			JNE(LabelRef(shorter))
			t := tileLoop{isa: s, fields: fields, rows: n, vectors: i + 1, loadLeft: loadLeft, prefetches: prefetches}
			t.emit()
			end()
			Label(shorter)
		}
		Label(wider)
	}
	RET()
}

// A frame gives the place on the stack of each named word.
type frame map[string]Mem

func (f frame) load(name string) reg.Register { return loadWord(f[name]) }

// copyTileToStack copies the fields of the tile struct at t, which leaves the general registers free for the rows.
// It adds "tapsEnd", the address after the last tap.
func copyTileToStack(t reg.Register) frame {
	fields := frame{}
	for i, name := range tileFields {
		fields[name] = AllocLocal(8)
		MOVQ(loadWord(Mem{Base: t, Disp: 8 * i}), fields[name])
	}

	tapsEnd := GP64()
	fields["tapsEnd"] = AllocLocal(8)
	LEAQ(Mem{Base: fields.load("taps"), Index: fields.load("tapCount"), Scale: 8}, tapsEnd)
	MOVQ(tapsEnd, fields["tapsEnd"])
	return fields
}

// A tileLoop emits a loop down a column of tiles of one shape, each summed wholly in registers.
type tileLoop struct {
	isa
	fields        frame
	rows, vectors int
	loadLeft      leftLoader
	prefetches    bool
	sums          [][]reg.VecVirtual // by row, and then by vector
}

func (t *tileLoop) emit() {
	t.sums = make([][]reg.VecVirtual, t.rows)
	for m := range t.sums {
		for range t.vectors {
			t.sums[m] = append(t.sums[m], t.vec())
		}
	}

	prefetch := t.fields.load("prefetch")
	Label(t.label("tile"))
	t.initSums()
	t.accumulate(prefetch)
	t.storeSums()
	DECQ(t.fields["count"])
	JNZ(LabelRef(t.label("tile")))
}

// initSums sets the sums to the bias plus the addend.
func (t *tileLoop) initSums() {
	for _, sum := range slices.Concat(t.sums...) {
		t.zero(sum)
	}
	t.ifNotZero("bias", func(bias reg.Register) {
		for _, row := range t.sums {
			for v, sum := range row {
				VMOVUPS(Mem{Base: bias, Disp: v * t.bytes()}, sum)
			}
		}
	})
	t.ifNotZero("addend", func(addend reg.Register) {
		t.eachSum(addend, func(sum reg.VecVirtual, m Mem) { VADDPS(m, sum, sum) })
		MOVQ(addend, t.fields["addend"])
		if t.prefetches {
			t.prefetchRows(addend) // the next tile's
		}
	})
	if t.prefetches {
		t.prefetchRows(t.fields.load("c"))
	}
}

// accumulate emits the loops over taps and depth. Each step loads one row of b, and multiplies it by an element of
// each row of a.
func (t *tileLoop) accumulate(prefetch reg.Register) {
	offsets := t.fields.load("rows")
	a := make([]reg.Register, t.rows)
	for m := range a {
		a[m] = element(t.fields["a"], Mem{Base: offsets, Disp: 4 * m})
	}
	ADDQ(U8(4*t.rows), t.fields["rows"])

	tap := t.fields.load("taps")
	Label(t.label("tap"))
	offset := GP64() // in each row of a
	MOVLQSX(Mem{Base: tap}, offset)
	b := element(t.fields["b"], Mem{Base: tap, Disp: 4})
	steps := t.fields.load("depth")

	Label(t.label("depth"))
	right := make([]reg.VecVirtual, t.vectors)
	for v := range right {
		right[v] = t.load(Mem{Base: b, Disp: v * t.bytes()})
	}
	for m, row := range t.sums {
		left := t.loadLeft(at(a[m], offset))
		for v, sum := range row {
			VFMADD231PS(right[v], left, sum)
		}
	}
	if t.prefetches {
		PREFETCHT1(Mem{Base: prefetch})
		ADDQ(t.fields["prefetchStep"], prefetch)
	}
	ADDQ(t.fields["aStep"], offset)
	ADDQ(t.fields["bStep"], b)
	DECQ(steps)
	JNZ(LabelRef(t.label("depth")))

	ADDQ(U8(8), tap)
	CMPQ(tap, t.fields["tapsEnd"])
	JCS(LabelRef(t.label("tap")))
}

// storeSums applies any ReLU, writes the tile to c, and moves c on to the next tile.
func (t *tileLoop) storeSums() {
	t.ifNotZero("relu", func(reg.Register) {
		zero := t.zero(t.vec())
		for _, sum := range slices.Concat(t.sums...) {
			VMAXPS(sum, zero, sum) // with the operands in this order, a NaN is kept
		}
	})
	c := t.fields.load("c")
	t.eachSum(c, func(sum reg.VecVirtual, m Mem) { VMOVUPS(sum, m) })
	MOVQ(c, t.fields["c"])
}

// label makes a label's name unique to this shape of tile.
func (t *tileLoop) label(name string) string { return fmt.Sprintf("%s%dx%d", name, t.rows, t.vectors) }

// eachSum visits each sum with its place in an array that is laid out as c. It leaves pointer at the next tile.
func (t *tileLoop) eachSum(pointer reg.Register, visit func(sum reg.VecVirtual, m Mem)) {
	for _, row := range t.sums {
		for v, sum := range row {
			visit(sum, Mem{Base: pointer, Disp: v * t.bytes()})
		}
		ADDQ(t.fields["cStep"], pointer)
	}
}

// prefetchRows prefetches each cache line of a tile, whose rows lie too far apart for the hardware to predict.
func (t *tileLoop) prefetchRows(pointer reg.Register) {
	t.eachSum(pointer, func(_ reg.VecVirtual, m Mem) {
		if m.Disp%64 == 0 {
			PREFETCHT1(m)
		}
	})
}

// ifNotZero emits body, which is given a field's value, and a jump over it for when that is zero.
func (t *tileLoop) ifNotZero(field string, body func(value reg.Register)) {
	value := t.fields.load(field)
	TESTQ(value, value)
	JZ(LabelRef(t.label("no" + field)))
	body(value)
	Label(t.label("no" + field))
}
