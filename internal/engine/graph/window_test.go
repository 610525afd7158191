package graph

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// randomWindow returns a window of one to four axes, and sizes in space that it fits.
func randomWindow(r *rand.Rand) (w Window, space []int) {
	w = Window{Groups: 1 + r.IntN(2), Ceil: r.IntN(2) == 0, CountPad: r.IntN(2) == 0}
	axes := 1 + r.IntN(4)
	for i := range axes {
		w.Size, w.Stride = append(w.Size, 1+r.IntN(3)), append(w.Stride, 1+r.IntN(3))
		w.Dilation = append(w.Dilation, 1+r.IntN(2))
		w.Before, w.After = append(w.Before, r.IntN(3)), append(w.After, r.IntN(3))
		space = append(space, max(w.span(i)-w.Before[i]-w.After[i], 1)+r.IntN([]int{1500, 12, 3, 2}[axes-1]))
	}
	return w, space
}

// eachTap is the definition of a window. It visits each tap at each place, unless that overhangs even the padding.
// The pixel is -1 in the padding.
func eachTap(w Window, space, grid []int, visit func(place, tap, pixel int)) {
	for place := range Size(grid) {
		for tap := range Size(w.Size) {
			p, k, pixel, stride := place, tap, 0, 1
			inside, padded := true, true
			for i, size := range slices.Backward(space) {
				at := p%grid[i]*w.Stride[i] + k%w.Size[i]*w.Dilation[i] - w.Before[i]
				inside, padded = inside && at >= 0 && at < size, padded && at < size+w.After[i]
				p, k, pixel, stride = p/grid[i], k/w.Size[i], pixel+at*stride, stride*size
			}
			if inside {
				visit(place, tap, pixel)
			} else if padded {
				visit(place, tap, -1)
			}
		}
	}
}

func TestConvAndItsTranspose(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		w, space := randomWindow(r)
		inputs, outputs := 1+r.IntN(5), 1+r.IntN(2) // of a group
		x := noise(r, append([]int{2, inputs * w.Groups}, space...)...)
		weight, bias := noise(r, append([]int{outputs * w.Groups, inputs}, w.Size...)...), noise(r, outputs*w.Groups)
		got := Must(layer(Conv, w, x, weight, bias))
		grid := got.Shape()[2:]
		places, pixels, taps := Size(grid), Size(space), Size(w.Size)

		// A ConvTranspose is the gradient of a Conv's input.
		want, dy, dx := zeros(tensor.F64, got.Shape()), noise(r, got.Shape()...), zeros(tensor.F64, x.Shape())
		for i := range want.Len() {
			elements[float64](want)[i] = elements[float64](bias)[i/places%bias.Len()]
		}
		eachTap(w, space, grid, func(place, tap, pixel int) {
			for o := range 2 * bias.Len() {
				for c := 0; c < inputs && pixel >= 0; c++ {
					from, to := (o/outputs*inputs+c)*pixels+pixel, o*places+place
					factor := elements[float64](weight)[(o%bias.Len()*inputs+c)*taps+tap]
					elements[float64](want)[to] += factor * elements[float64](x)[from]
					elements[float64](dx)[from] += factor * elements[float64](dy)[to]
				}
			}
		})
		wantNear(t, got, want, w)
		for i, size := range space {
			w.Extra = append(w.Extra, (size+w.Before[i]+w.After[i]-w.span(i))%w.Stride[i])
		}
		wantNear(t, Must(layer(ConvTranspose, w, dy, weight)), dx, w)
	}
}

func TestPools(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		w, space := randomWindow(r)
		x := noise(r, append([]int{1, 1}, space...)...)
		got := Must(layer(MaxPool, w, x))
		tops := slices.Repeat([]float64{math.Inf(-1)}, got.Len())
		means, counts := make([]float64, got.Len()), make([]float64, got.Len())
		eachTap(w, space, got.Shape()[2:], func(place, _, pixel int) {
			if pixel >= 0 || w.CountPad {
				counts[place]++
			}
			if pixel >= 0 {
				v := elements[float64](x)[pixel]
				tops[place], means[place] = max(tops[place], v), means[place]+v
			}
		})
		for i, count := range counts {
			means[i] /= max(count, 1)
		}
		wantNear(t, got, tensor.Of(tops, got.Shape()...), w)
		wantNear(t, Must(layer(AvgPool, w, x)), tensor.Of(means, got.Shape()...), w)
	}
}

func TestPlacesOfAWindow(t *testing.T) {
	for _, c := range []struct {
		op                  Op
		same                string
		size, window, after int
		want, wantBefore    int
	}{
		{Conv, "", 6, 3, 0, 2, 0},
		{MaxPool, "", 6, 3, 0, 3, 0},
		{MaxPool, "", 4, 2, 1, 2, 0}, // a third window would hold only padding
		{Conv, "upper", 6, 3, 0, 3, 0},
		{Conv, "lower", 6, 3, 0, 3, 1},
		{AvgPool, "upper", 7, 3, 0, 4, 1},
		{MaxPool, "lower", 6, 1, 0, 3, 0},
		{ConvTranspose, "lower", 3, 3, 0, 6, 1},
		{ConvTranspose, "upper", 3, 1, 0, 6, 0},
	} {
		w := Window{
			Size: []int{c.window}, Stride: []int{2}, Dilation: []int{1}, Before: []int{0}, After: []int{c.after},
			Same: c.same, Ceil: true,
		}
		resolved := w.Resolve(c.op, []int{c.size})
		got, again := w.places(c.op, 0, c.size), resolved.places(c.op, 0, c.size)
		if got != c.want || again != c.want || resolved.Same != "" || resolved.Before[0] != c.wantBefore {
			t.Errorf("%+v: got %d places, and %d of %+v", c, got, again, resolved)
		}
	}
}
