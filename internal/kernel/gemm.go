package kernel

// A GEMM describes a general matrix multiplication whose left operand is reached through tables of offsets.
// For each row m < len(Rows) and column n < Cols:
//
//	c[m·CStep + n] = bias[n] + Addend[m·CStep + n] +
//		Σ over t in Taps, k < Depth of a[Rows[m] + t.A + k·AStep] × b[t.B + k·BStep + n]
//
// So one kernel serves linear layers and convolutions, forward and backward, without copying patches as im2col does.
// In a convolution, a row is an output pixel, a column is an output channel, and a tap is a run of a patch's elements
// that are evenly spaced in memory. A plain matrix product has a single tap of zeros.
//
// Each element is summed in the order shown, whatever the number of rows and columns around it.
// Offsets and steps count elements and are not negative. Rows ascends, and so do A and B over Taps.
type GEMM struct {
	Rows                []int32
	Cols                int
	Taps                []Tap
	Depth               int
	AStep, BStep, CStep int
	Addend              []float32 // laid out as c, and may be c itself; nil means zeros
	ReLU                bool      // apply ReLU to the result

	// Prefetch is memory to bring into the cache while the kernel works, such as the next panel of weights.
	Prefetch []float32

	// Interleave, if above 1, computes that many independent products whose elements alternate in memory:
	// column n adds n mod Interleave to its index in a. It is fast if it equals the set's Width.
	Interleave int
}

// A Tap gives the offsets in a and b at which one run of Depth terms begins.
type Tap struct{ A, B int32 }

// GEMM computes p into c. A nil bias means zeros.
func (s Set) GEMM(c, a, b, bias []float32, p *GEMM) {
	if len(p.Rows) == 0 || p.Cols == 0 {
		return
	}

	// Assembly checks no bounds, so the last element of each operand is indexed first.
	lastC := (len(p.Rows)-1)*p.CStep + p.Cols - 1
	_ = c[lastC]
	if p.Addend != nil {
		_ = p.Addend[lastC]
	}
	if bias != nil {
		_ = bias[p.Cols-1]
	}

	done := 0 // columns
	if len(p.Taps) > 0 && p.Depth > 0 {
		lastRow, lastTap := p.Rows[len(p.Rows)-1], p.Taps[len(p.Taps)-1]
		lastLane := min(max(p.Interleave, 1), p.Cols) - 1
		_ = a[int(lastRow)+int(lastTap.A)+(p.Depth-1)*p.AStep+lastLane]
		_ = b[int(lastTap.B)+(p.Depth-1)*p.BStep+p.Cols-1]

		// Each set, from the widest down, takes the columns that fill its vectors.
		for ; s > Portable && done < p.Cols; s = s.narrower() {
			if p.Interleave <= 1 || p.Interleave == s.Width() {
				done = s.vectorColumns(c, a, b, bias, p, done)
			}
		}
	}
	if done < p.Cols {
		p.portableColumns(c, a, b, bias, done)
	}
}

// portableColumns computes the columns from first on, in plain Go, Lanes at a time.
func (p *GEMM) portableColumns(c, a, b, bias []float32, first int) {
	for n := first; n < p.Cols; n += Lanes {
		width := min(Lanes, p.Cols-n)
		for m, row := range p.Rows {
			var sums [Lanes]float32
			if bias != nil {
				copy(sums[:width], bias[n:])
			}
			if p.Addend != nil {
				Add.portable(sums[:width], sums[:width], p.Addend[m*p.CStep+n:])
			}
			p.accumulate(&sums, width, a, b, int(row), n)
			if p.ReLU {
				Activation{Function: ReLU}.portable(sums[:], sums[:])
			}
			copy(c[m*p.CStep+n:], sums[:width])
		}
	}
}

// accumulate adds all terms to the sums of width columns, from n on, of the row at an offset in a.
func (p *GEMM) accumulate(sums *[Lanes]float32, width int, a, b []float32, row, n int) {
	if width == Lanes && (p.Interleave <= 1 || p.Interleave == Lanes) {
		p.accumulateUnrolled(sums, a, b, row, n)
		return
	}
	for _, t := range p.Taps {
		for k := range p.Depth {
			for j := range width {
				lane := (n + j) % max(p.Interleave, 1)
				sums[j] += a[row+int(t.A)+k*p.AStep+lane] * b[int(t.B)+k*p.BStep+n+j]
			}
		}
	}
}

// accumulateUnrolled is accumulate for a full Lanes of columns.
// It holds the sums in variables, which the compiler keeps in registers as it does not arrays.
func (p *GEMM) accumulateUnrolled(sums *[Lanes]float32, a, b []float32, row, n int) {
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
