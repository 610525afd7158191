package kernel

// An Operator is a function of two numbers.
type Operator uint8

// The operators. The generator, in _asm/elementwise.go, lists them in the same order.
const (
	Add Operator = iota
	Sub
	Mul
	Div
	Min // as in Go, it is NaN if either is
	Max
)

// Combine sets dst to x op y, with the same bits on every set. dst may be the same slice as either.
//
// One of x and y may be shorter than dst, and is then repeated: it is one number, or has a value for each channel of
// a pixel. Its length must divide that of dst.
func (s Set) Combine(op Operator, dst, x, y []float32) {
	n, short := len(dst), min(len(x), len(y))
	switch {
	case n == 0:
	case short >= n:
		s.combine(op, strided{dst, 0}, strided{x, 0}, strided{y, 0}, 1, n)
	case short == 1:
		s.combineWithNumber(op, dst, x, y)
	case len(x) == short:
		s.combine(op, strided{dst, short}, strided{x, 0}, strided{y, short}, n/short, short)
	default:
		s.combine(op, strided{dst, short}, strided{x, short}, strided{y, 0}, n/short, short)
	}
}

// combineWithNumber repeats the operand that is one number to make a line of it.
func (s Set) combineWithNumber(op Operator, dst, x, y []float32) {
	var line [4 * Lanes]float32
	number, first := y[0], len(x) == 1
	if first {
		number = x[0]
	}
	for i := range line {
		line[i] = number
	}
	whole := len(dst) / len(line) * len(line)
	if first {
		s.Combine(op, dst[:whole], line[:], y)
		s.Combine(op, dst[whole:], line[:], y[whole:])
	} else {
		s.Combine(op, dst[:whole], x, line[:])
		s.Combine(op, dst[whole:], x[whole:], line[:])
	}
}

// A strided array has lines that lie step apart. With a step of zero they are all the same.
type strided struct {
	data []float32
	step int
}

// combine sets the first cols elements of each line of dst, in turn, to x op y.
func (s Set) combine(op Operator, dst, x, y strided, lines, cols int) {
	done := 0 // columns
	for ; s >= AVX2 && lines > 0; s = s.narrower() {
		n := s.vectorPart(cols - done)
		if n == 0 {
			continue
		}
		o := operands{sizes: [maxSizes]int{lines, n}}
		for i, g := range [...]strided{dst, x, y} {
			o.arrays[i] = startOf(g.data[done:], (lines-1)*g.step+n)
			o.sizes[2+i] = floatBytes * g.step
		}
		s.run(combinations+routine(op), &o)
		done += n
	}
	for i := 0; i < lines && done < cols; i++ {
		op.portable(dst.data[i*dst.step:][done:cols], x.data[i*x.step+done:], y.data[i*y.step+done:])
	}
}

// portable defines the operators.
func (op Operator) portable(dst, x, y []float32) {
	x, y = x[:len(dst):len(x)], y[:len(dst):len(y)]
	switch op {
	case Add:
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	case Sub:
		for i := range dst {
			dst[i] = x[i] - y[i]
		}
	case Mul:
		for i := range dst {
			dst[i] = x[i] * y[i]
		}
	case Div:
		for i := range dst {
			dst[i] = x[i] / y[i]
		}
	case Min:
		for i := range dst {
			dst[i] = min(x[i], y[i])
		}
	case Max:
		for i := range dst {
			dst[i] = max(x[i], y[i])
		}
	}
}
