package nn_test

import (
	"math/rand/v2"
	"testing"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

// These benchmarks use only the public API, so they compare any two versions of the engine.
// Plans have GOMAXPROCS threads, which -cpu sets. GFLOP/s counts a plain convolution's operations, even where
// Winograd's does fewer. Times include copying the input in and the output out.

// A benchLayer is one layer of a real model, with the shape of a row of its input.
type benchLayer struct {
	name  string
	layer nn.Module
	input []int
	rows  int
}

func benchLayers() []benchLayer {
	conv := func(name string, side int, l nn.Conv2d) benchLayer {
		l.Padding = l.Kernel / 2
		return benchLayer{name, &l, []int{l.In, side, side}, 8}
	}
	return []benchLayer{
		conv("3x3_64to64_at56", 56, nn.Conv2d{In: 64, Out: 64, Kernel: 3}),
		conv("3x3_512to512_at7", 7, nn.Conv2d{In: 512, Out: 512, Kernel: 3}),
		conv("3x3_1to3_at28", 28, nn.Conv2d{In: 1, Out: 3, Kernel: 3}),
		conv("1x1_64to256_at56", 56, nn.Conv2d{In: 64, Out: 256, Kernel: 1}),
		conv("1x1_1024to256_at14", 14, nn.Conv2d{In: 1024, Out: 256, Kernel: 1}),
		conv("strided_7x7_3to64_at224", 224, nn.Conv2d{In: 3, Out: 64, Kernel: 7, Stride: 2}),
		conv("strided_3x3_128to128_at56", 56, nn.Conv2d{In: 128, Out: 128, Kernel: 3, Stride: 2}),
		conv("grouped_3x3_256to256_at28", 28, nn.Conv2d{In: 256, Out: 256, Kernel: 3, Groups: 32}),
		conv("depthwise_3x3_144to144_at56", 56, nn.Conv2d{In: 144, Out: 144, Kernel: 3, Groups: 144}),
		{"linear_2048to1000", &nn.Linear{In: 2048, Out: 1000}, []int{2048}, 64},
	}
}

// normalRows returns rows of the given shape, drawn from the standard normal.
func normalRows(rows int, shape []int) []float32 {
	n := rows
	for _, size := range shape {
		n *= size
	}
	r := rand.New(rand.NewPCG(uint64(n), 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(r.NormFloat64())
	}
	return x
}

// measure benchmarks a step of so many floating-point operations. The first run, which packs weights and touches
// memory, is left out.
func measure(b *testing.B, flops int, step func() error) {
	if err := step(); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := step(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(flops)*float64(b.N)/b.Elapsed().Seconds()/1e9, "GFLOP/s")
}

func BenchmarkInference(b *testing.B) {
	for _, c := range benchLayers() {
		b.Run(c.name, func(b *testing.B) {
			net := must(nn.New(c.layer, nn.Config{Input: c.input}))
			plan := must(net.Inference(nn.PlanConfig{MaxBatch: c.rows}))
			defer plan.Close()

			x, dst := normalRows(c.rows, c.input), normalRows(c.rows, net.Output())
			measure(b, c.rows*net.Flops(), func() error { return plan.Run(dst, x) })
		})
	}
}

// A step is the forward pass, the gradients of the layer's input and weights, and an update. A batch norm comes
// before the layer, since a model's first layer needs no gradient of its input. A mean of each channel comes after a
// convolution, to keep the loss cheap.
func BenchmarkTrainingStep(b *testing.B) {
	for _, c := range benchLayers() {
		b.Run(c.name, func(b *testing.B) {
			model := nn.Sequential{&nn.BatchNorm{Channels: c.input[0]}, c.layer}
			if len(c.input) == 3 {
				model = append(model, nn.Func(func(x nn.Value) nn.Value { return x.AdaptiveAvgPool2d(1, 1) }))
			}
			net := must(nn.New(model, nn.Config{Input: c.input}))
			plan := must(net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: c.rows}, Loss: nn.MSE}))
			defer plan.Close()

			batch := nn.Batch{Input: normalRows(c.rows, c.input), Targets: normalRows(c.rows, net.Output())}
			var sgd optim.Optimizer = optim.SGD{LR: 1e-6, Momentum: 0.9} // slow enough that the gradients never vanish
			measure(b, 3*c.rows*net.Flops(), func() error {
				if _, err := plan.Backward(batch); err != nil {
					return err
				}
				return plan.Update(sgd)
			})
		})
	}
}
