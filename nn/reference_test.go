package nn_test

import (
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/nn"
)

// An array is one row in float64, as [channels][height][width]. These loops define what the plans compute.
type array struct {
	c, h, w int
	v       []float64
}

func build(c, h, w int, f func(c, y, x int) float64) array {
	a := array{c, h, w, make([]float64, c*h*w)}
	for i := range a.v {
		a.v[i] = f(i/(h*w), i/w%h, i%w)
	}
	return a
}

func (a array) at(c, y, x int) float64 {
	if y < 0 || y >= a.h || x < 0 || x >= a.w {
		return 0
	}
	return a.v[(c*a.h+y)*a.w+x]
}

func (a array) conv(l *nn.Conv2d, weight, bias []float64) array {
	side := func(n int) int { return (n+2*l.Padding-l.Kernel)/l.Stride + 1 }
	return build(l.Out, side(a.h), side(a.w), func(o, y, x int) (sum float64) {
		if bias != nil {
			sum = bias[o]
		}
		k := l.Kernel
		for i, w := range weight[o*a.c*k*k:][:a.c*k*k] {
			sum += w * a.at(i/(k*k), y*l.Stride+i/k%k-l.Padding, x*l.Stride+i%k-l.Padding)
		}
		return sum
	})
}

func (a array) linear(weight, bias []float64) array {
	flat := array{len(a.v), 1, 1, a.v}
	return flat.conv(&nn.Conv2d{Out: len(weight) / len(a.v), Kernel: 1, Stride: 1}, weight, bias)
}

func (a array) pool(size int) array {
	return build(a.c, a.h/size, a.w/size, func(c, y, x int) float64 {
		best := math.Inf(-1)
		for i := range size * size {
			best = max(best, a.at(c, y*size+i/size, x*size+i%size))
		}
		return best
	})
}

func (a array) relu() array {
	return build(a.c, a.h, a.w, func(c, y, x int) float64 { return max(a.at(c, y, x), 0) })
}

func (a array) add(b array) array {
	return build(a.c, a.h, a.w, func(c, y, x int) float64 { return a.at(c, y, x) + b.at(c, y, x) })
}

func (a array) logSoftmax() array {
	top, sum := slices.Max(a.v), 0.0
	for _, v := range a.v {
		sum += math.Exp(v - top)
	}
	return build(a.c, 1, 1, func(c, _, _ int) float64 { return a.v[c] - top - math.Log(sum) })
}
