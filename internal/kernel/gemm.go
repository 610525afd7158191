package kernel

import "unsafe"

const cacheLine = 64 // bytes

// A GEMM describes a matrix product whose left operand is reached through tables of offsets:
//
//	c[m·CStep + n] = bias[n] + addend[m·CStep + n] + Σ over t in Taps, k < Depth of a[Rows[m] + t.A + k·AStep] × b[t.B + k·BStep + n]
//
// So one kernel serves linear layers and convolutions, forward and backward, without copying patches.
// Each element is summed in the order shown, whatever the number of rows and columns around it.
// Offsets and steps count elements and are not negative. Rows ascends, and so do both halves of Taps.
type GEMM struct {
	Rows                []int32
	Cols                int
	Taps                []Tap
	Depth               int
	AStep, BStep, CStep int
	Addend              []float32 // laid out as c, which it may be; nil means zeros
	ReLU                bool      // apply ReLU to the result

	// Prefetch is memory to bring into the cache meanwhile.
	Prefetch []float32

	// Interleave, if above 1, computes that many independent products, whose elements alternate in memory:
	// column n reads a at n mod Interleave past the place shown. It is fast if it is the set's Width.
	Interleave int
}

// A Tap is where one run of a sum begins in each operand.
type Tap struct{ A, B int32 }

// GEMM computes p into c. A nil bias means zeros.
func (s Set) GEMM(c, a, b, bias []float32, p *GEMM) {
	if len(p.Rows) == 0 || p.Cols == 0 {
		return
	}
	_ = c[(len(p.Rows)-1)*p.CStep+p.Cols-1]
	if p.Addend != nil {
		_ = p.Addend[(len(p.Rows)-1)*p.CStep+p.Cols-1]
	}
	if bias != nil {
		_ = bias[p.Cols-1]
	}
	done := 0
	if len(p.Taps) > 0 && p.Depth > 0 {
		last := p.Taps[len(p.Taps)-1]
		_ = a[int(p.Rows[len(p.Rows)-1])+int(last.A)+(p.Depth-1)*p.AStep+min(max(p.Interleave, 1), p.Cols)-1]
		_ = b[int(last.B)+(p.Depth-1)*p.BStep+p.Cols-1]
		for ; s > Portable && done < p.Cols; s = s.narrower() {
			if p.Interleave <= 1 || p.Interleave == s.Width() {
				done = s.tileColumns(c, a, b, bias, p, done)
			}
		}
	}
	for n := done; n < p.Cols; n += Lanes {
		for m, row := range p.Rows {
			var sums [Lanes]float32
			width := min(Lanes, p.Cols-n)
			if bias != nil {
				copy(sums[:width], bias[n:])
			}
			if p.Addend != nil {
				Portable.Add(sums[:width], sums[:width], p.Addend[m*p.CStep+n:])
			}
			p.plain(&sums, width, a, b, int(row), n)
			if p.ReLU {
				Portable.ReLU(sums[:], sums[:])
			}
			copy(c[m*p.CStep+n:], sums[:width])
		}
	}
}

// plain adds to width sums of one row, from column n on.
func (p *GEMM) plain(sums *[Lanes]float32, width int, a, b []float32, row, n int) {
	if width == Lanes && (p.Interleave <= 1 || p.Interleave == Lanes) {
		p.unrolled(sums, a, b, row, n)
		return
	}
	for _, t := range p.Taps {
		for k := range p.Depth {
			for j := range width {
				sums[j] += a[row+int(t.A)+k*p.AStep+(n+j)%max(p.Interleave, 1)] * b[int(t.B)+k*p.BStep+n+j]
			}
		}
	}
}

// unrolled is plain for the usual cases. The compiler keeps variables in registers, but not arrays.
func (p *GEMM) unrolled(sums *[Lanes]float32, a, b []float32, row, n int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	aStep, bStep := p.AStep, p.BStep
	for _, t := range p.Taps {
		i, j := row+int(t.A), int(t.B)+n
		if p.Interleave > 1 {
			for range p.Depth {
				x, y := (*[Lanes]float32)(a[i:]), (*[Lanes]float32)(b[j:])
				s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
				s4, s5, s6, s7 = s4+x[4]*y[4], s5+x[5]*y[5], s6+x[6]*y[6], s7+x[7]*y[7]
				i, j = i+aStep, j+bStep
			}
			continue
		}
		for range p.Depth {
			x, y := a[i], (*[Lanes]float32)(b[j:])
			s0, s1, s2, s3 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3]
			s4, s5, s6, s7 = s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
			i, j = i+aStep, j+bStep
		}
	}
	*sums = [Lanes]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

// A tile is the argument of the vector routines, which know its fields by position.
type tile struct {
	c, a, b, bias, start   *float32
	rows                   *int32
	taps                   *Tap
	count, tapCount, depth int
	aStep                  int // in elements
	bStep, cStep           int // in bytes
	rectify                int
	ahead, aheadStep       uintptr // it moves on by a step for each term of a sum
}

// tileRows gives the most rows in a tile that is 1, 2, … vectors wide. It follows the generator.
var tileRows = [...][]int{NEON: {9, 6}, AVX2: {9, 6, 4}, AVX512: {9, 9, 8, 6}}

// Panel returns the width of the right operand for which GEMM is fastest.
func (s Set) Panel() int {
	if s == AVX512 {
		return 64
	}
	return 16
}

// tileColumns computes the columns from n on that fill whole vectors, and returns the first one left.
func (s Set) tileColumns(c, a, b, bias []float32, p *GEMM, n int) int {
	t := tile{
		a: &a[0], taps: &p.Taps[0], tapCount: len(p.Taps), depth: p.Depth,
		aStep: p.AStep, bStep: 4 * p.BStep, cStep: 4 * p.CStep,
		ahead: uintptr(unsafe.Pointer(&b[0])),
	}
	if p.ReLU {
		t.rectify = 1
	}
	for left := (p.Cols - n) / s.Width(); left > 0; {
		// Tiles are made even in size, since a thin one cannot keep the multipliers busy.
		vectors := ceilDiv(left, ceilDiv(left, len(tileRows[s])))
		tiles := ceilDiv(len(p.Rows), tileRows[s][vectors-1])
		if t.b = &b[n]; bias != nil {
			t.bias = &bias[n]
		}
		if terms := len(p.Taps) * p.Depth; n == 0 && len(p.Prefetch) > 0 {
			t.ahead, t.aheadStep = uintptr(unsafe.Pointer(&p.Prefetch[0])), uintptr(min(cacheLine, ceilDiv(4*len(p.Prefetch), tiles*terms)))
		}
		for m := 0; tiles > 0; tiles -= t.count {
			rows := ceilDiv(len(p.Rows)-m, tiles)
			t.count = len(p.Rows) - m - tiles*(rows-1)
			t.c, t.rows = &c[m*p.CStep+n], &p.Rows[m]
			if p.Addend != nil {
				t.start = &p.Addend[m*p.CStep+n]
			}
			s.tiles(&t, rows, vectors, p.Interleave > 1)
			m, t.ahead = m+t.count*rows, t.ahead+t.aheadStep*uintptr(t.count*t.tapCount*t.depth)
		}
		t.aheadStep = 0
		left, n = left-vectors, n+vectors*s.Width()
	}
	return n
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
