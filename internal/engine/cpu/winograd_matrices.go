package cpu

import "math"

// A winograd holds the matrices of Winograd's F(m×m, 3×3), which makes an m×m tile of a 3×3 convolution with (m+2)²
// multiplications in place of 9m². With d a square of the input and g the window, the tile is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A.
type winograd struct {
	m, side          int
	at, a, g, gt, bt []float32
}

// Of the usual choices, these points round least.
var (
	winograd2 = newWinograd(0, 1, -1)
	winograd4 = newWinograd(0, 0.625, -0.625, 1.5, -1.5)
)

// newWinograd derives the matrices by Toom and Cook's interpolation, at some points and at infinity.
func newWinograd(points ...float64) *winograd {
	side := len(points) + 1
	w := &winograd{m: side - 2, side: side}
	for j := range side {
		polynomial, value := make([]float64, side), 1.0 // whose roots are the other points
		polynomial[0] = 1
		for l, root := range points {
			if l == j {
				continue
			}
			for k := side - 1; k > 0; k-- {
				polynomial[k] = polynomial[k-1] - root*polynomial[k]
			}
			polynomial[0] *= -root
			if j < len(points) {
				value *= points[j] - root
			}
		}
		for _, coefficient := range polynomial {
			w.bt = append(w.bt, float32(coefficient))
		}
		powers := func(n int, scale float64) []float32 {
			row := make([]float32, n)
			if j == len(points) {
				row[n-1] = 1
			}
			for k := 0; k < n && j < len(points); k++ {
				row[k] = float32(math.Pow(points[j], float64(k)) * scale)
			}
			return row
		}
		w.a, w.g = append(w.a, powers(w.m, 1)...), append(w.g, powers(3, 1/value)...)
	}
	w.at, w.gt = transpose(w.a, side), transpose(w.g, side)
	return w
}

func transpose(matrix []float32, rows int) []float32 {
	out, cols := make([]float32, len(matrix)), len(matrix)/rows
	for i, x := range matrix {
		out[i%cols*rows+i/cols] = x
	}
	return out
}

func (w *winograd) positions() int { return w.side * w.side }
