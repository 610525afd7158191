package nn_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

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
	k, gap, groups := l.Kernel, max(l.Dilation, 1), max(l.Groups, 1)
	side := func(n int) int { return (n+2*l.Padding-(k-1)*gap-1)/l.Stride + 1 }
	return build(l.Out, side(a.h), side(a.w), func(o, y, x int) (sum float64) {
		if bias != nil {
			sum = bias[o]
		}
		in := a.c / groups
		for tap := range k * k {
			y, x := y*l.Stride+tap/k*gap-l.Padding, x*l.Stride+tap%k*gap-l.Padding
			for c, first := 0, o/(l.Out/groups)*in; c < in; c++ {
				sum += weight[(o*in+c)*k*k+tap] * a.at(first+c, y, x)
			}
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

// batchNorm normalises rows by their own statistics, or else by the running ones.
func batchNorm(rows []array, w weights, name string, own bool) (out []array) {
	mean, variance, pixels := slices.Clone(w[name+"running_mean"]), slices.Clone(w[name+"running_var"]), rows[0].h*rows[0].w
	for c := 0; c < len(mean) && own; c++ {
		sum, squares, n := 0.0, 0.0, float64(len(rows)*pixels)
		for _, a := range rows {
			for _, v := range a.v[c*pixels:][:pixels] {
				sum, squares = sum+v, squares+v*v
			}
		}
		mean[c], variance[c] = sum/n, squares/n-sum*sum/(n*n)
	}
	scale, shift := w[name+"weight"], w[name+"bias"]
	for _, a := range rows {
		out = append(out, build(a.c, a.h, a.w, func(c, y, x int) float64 {
			return (a.at(c, y, x)-mean[c])/math.Sqrt(variance[c]+1e-5)*scale[c] + shift[c]
		}))
	}
	return out
}

func TestWideLayersMatchTheReference(t *testing.T) {
	for seed, l := range []*nn.Conv2d{
		{In: 48, Out: 64, Kernel: 3, Stride: 1, Padding: 1}, // by Winograd's method
		{In: 64, Out: 48, Kernel: 3, Stride: 1},
		{In: 33, Out: 17, Kernel: 3, Stride: 2, Padding: 1},
		{In: 300, Out: 70, Kernel: 1, Stride: 3, Padding: 2},
		{In: 9, Out: 20, Kernel: 4, Stride: 2, Padding: 3, Dilation: 2},
		{In: 32, Out: 64, Kernel: 2, Stride: 1, Groups: 4},
		{In: 21, Out: 21, Kernel: 3, Stride: 2, Padding: 1, Groups: 21},
	} {
		const rows, height, width = 2, 9, 11
		r, first := rand.New(rand.NewPCG(uint64(seed), 6)), &nn.Conv2d{In: 1, Out: l.In, Kernel: 2, Stride: 1, Padding: 1}
		net := must(nn.New(nn.Sequential{first, l, &nn.BatchNorm{Channels: l.Out}}, nn.Config{Input: []int{1, height, width}}))
		var b nn.Batch
		for range rows * height * width {
			b.Input = append(b.Input, float32(r.NormFloat64()))
		}
		run := func(w weights, own bool) (out []float64) {
			var all []array
			for row := range rows {
				a := build(1, height, width, func(_, y, x int) float64 { return float64(b.Input[(row*height+y)*width+x]) })
				all = append(all, a.conv(first, w["0.weight"], w["0.bias"]).conv(l, w["1.weight"], w["1.bias"]))
			}
			for _, a := range batchNorm(all, w, "2.", own) {
				out = append(out, a.v...)
			}
			return out
		}
		loss := func(w weights) (sum float64) {
			for i, v := range run(w, true) {
				sum += (v - float64(b.Targets[i])) * (v - float64(b.Targets[i]))
			}
			return sum / float64(len(b.Targets))
		}
		for range rows * l.Out * net.Output()[1] * net.Output()[2] {
			b.Targets = append(b.Targets, float32(r.NormFloat64()))
		}

		plan := training(t, net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 8}, Loss: nn.MSE})
		score, w := must(plan.Backward(b)), widen(must(net.Weights()))
		before := loss(w)
		if !near(score.Loss, before, 1e-6) {
			t.Errorf("%+v: the loss is %v, want %v", l, score.Loss, before)
		}
		same := func(g float32, w float64) bool { return near(float64(g), w, 2e-5) }
		if !slices.EqualFunc(outputs(inference(t, net, rows, 0), b), run(w, false), same) {
			t.Errorf("%+v: the outputs differ", l)
		}
		const step = 1e-8
		grads := widen(must(plan.Gradients()))
		for _, name := range slices.Sorted(maps.Keys(grads)) {
			moved, slope := maps.Clone(w), 0.0
			moved[name] = slices.Clone(w[name])
			for i, g := range grads[name] {
				d := r.NormFloat64()
				moved[name][i] += step * d
				slope += g * d
			}
			if want := (loss(moved) - before) / step; !near(slope, want, 1e-5) {
				t.Errorf("%+v: the slope along %s is %v, want %v", l, name, slope, want)
			}
		}
	}
}
