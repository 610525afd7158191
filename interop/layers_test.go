package interop

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

type tensors = map[string]tensor.Tensor

// onEachSet lets prepare fill a folder once. Then it runs check on each instruction set from the plainest given,
// in a copy of this process, since a process keeps to one set.
func onEachSet(t *testing.T, plainest kernel.Set, prepare, check func(dir string)) {
	const variable = "INTEROP_PREPARED"
	if dir := os.Getenv(variable); dir != "" {
		check(dir)
		return
	}
	dir, sets := t.TempDir(), kernel.Offered()
	prepare(dir)
	for _, set := range sets[min(int(plainest), len(sets)-1):] {
		cmd := bounded(t, Must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(cmd.Env, variable+"="+dir, "GAGGLE_CPU="+set.String())
		out, err := cmd.CombinedOutput()
		if t.Logf("on %v:\n%s", set, out); err != nil {
			t.Errorf("on %v: %v", set, err)
		}
	}
}

func floats(t tensor.Tensor) []float32 {
	if t.DType() == tensor.I64 {
		return []float32{float32(Must(tensor.Values[int64](t))[0])}
	}
	return Must(tensor.Values[float32](t))
}

func length(x []float32) (sum float64) {
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum)
}

// distance is relative, in the L2 norm. Want counts as no shorter than floor.
func distance(got, want []float32, floor float64) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	apart := slices.Clone(got)
	for i, w := range want {
		apart[i] -= w
	}
	return length(apart) / max(length(want), floor, 1e-30)
}

// worst keeps the greatest error of each kind.
type worst map[string]float64

func (w worst) check(t *testing.T, kind, where string, got, want []float32, floor, tolerance float64) {
	t.Helper()
	e := distance(got, want, floor)
	if w[kind] = max(w[kind], e); !(e <= tolerance) {
		t.Errorf("%s: %s is %.2g from PyTorch's, want at most %g", where, kind, e, tolerance)
	}
}

func (w worst) String() (s string) {
	for _, kind := range slices.Sorted(maps.Keys(w)) {
		s += fmt.Sprintf("worst %s: %.2g; ", kind, w[kind])
	}
	return strings.TrimSuffix(s, "; ")
}

func isStatistic(name string) bool {
	return strings.Contains(name, ".running_") || strings.HasSuffix(name, ".num_batches_tracked")
}

type layerCase struct {
	name      string
	rows      int
	Model     *randnet.Model
	Optimizer optim.Optimizer
	Steps     int
}

func askPyTorch(t *testing.T, dir string, cases []layerCase) {
	for i, c := range cases {
		net, b := c.Model.Net(), c.Model.Batch(0, c.rows)
		given, labels := Must(net.Weights()), make([]int64, c.rows)
		for row, label := range b.Labels {
			labels[row] = int64(label)
		}
		given["input"], given["labels"], given["targets"] = tensor.Of(b.Input), tensor.Of(labels), tensor.Of(b.Targets)
		if at := slices.IndexFunc(c.Model.Steps, func(s randnet.Step) bool { return s.Op == "Dropout" }); at >= 0 {
			given["mask"], given["dropped"] = drawnMask(c, net, c.Model.Steps[at-1].Layer), tensor.Scalar(randnet.Dropped)
		}
		OK(safetensors.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".safetensors")), given))
	}
	python(t, "torch", "layers.py", cases, nil, dir)
}

// drawnMask finds what dropout keeps of each row, from the gradient of the bias of the layer norm before it.
func drawnMask(c layerCase, net *nn.Net, norm int) tensor.Tensor {
	plan := Must(net.Training(c.Model.Config(1, 1)))
	defer plan.Close()
	var mask []bool
	for row := range c.rows {
		Must(plan.Backward(c.Model.Batch(row, row+1)))
		for _, g := range floats(Must(plan.Gradients())[fmt.Sprintf("layers.%d.bias", norm)]) {
			mask = append(mask, g != 0)
		}
	}
	return tensor.Of(mask)
}

func answer(dir string, name any) tensors {
	return Must(safetensors.ReadFile(filepath.Join(dir, fmt.Sprint(name, ".want.safetensors"))))
}

func TestLayersMatchPyTorch(t *testing.T) {
	var cases []layerCase
	for _, name := range randnet.Names() {
		for seed := range uint64(16) {
			c := layerCase{name: fmt.Sprint(name, " ", seed), rows: []int{5, 1, 4, 2, 6, 3, 7, 19}[seed%8], Model: randnet.New(seed, name)}
			if slices.ContainsFunc(c.Model.Steps, func(s randnet.Step) bool { return s.Op == "BatchNorm" }) {
				c.rows = 4 + c.rows%4 // fewer would leave little but rounding in its gradient
			}
			cases = append(cases, c)
		}
	}
	for seed := range uint64(100) {
		m := randnet.Mixed(seed, "dropout")
		if seed%2 == 1 {
			m.Freeze(3, "")
		}
		cases = append(cases, layerCase{name: fmt.Sprint("mixed ", seed), rows: 5, Model: m})
	}
	onEachSet(t, kernel.Portable, func(dir string) { askPyTorch(t, dir, cases) }, func(dir string) {
		w := worst{}
		for i, c := range cases {
			checkLayers(t, w, c, c.rows+i%4*5, answer(dir, i))
		}
		t.Log(w)
	})
}

func checkLayers(t *testing.T, w worst, c layerCase, maxBatch int, want tensors) {
	net, b, config := c.Model.Net(), c.Model.Batch(0, c.rows), c.Model.Config(maxBatch, 2)
	inference, training := Must(net.Inference(config.PlanConfig)), Must(net.Training(config))
	defer inference.Close()
	defer training.Close()
	b.Input = floats(want["input"])
	out := make([]float32, len(b.Targets))
	OK(inference.Run(out, b.Input))
	w.check(t, "output", c.name, out, floats(want["output"]), 0, 5e-5)
	w.check(t, "loss", c.name, []float32{float32(Must(training.Backward(b)).Loss)}, floats(want["loss"]), 0, 1e-5)

	weights, grads, whole := Must(net.Weights()), Must(training.Gradients()), 0.0
	for name := range grads {
		whole = math.Hypot(whole, length(floats(want[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		_, theirs := want[name]
		switch _, ours := grads[name]; {
		case isStatistic(name):
			w.check(t, "statistic", c.name+", "+name, floats(weights[name]), floats(want[name]), 0, 1e-5)
		case ours != theirs:
			t.Errorf("%s: that %s has a gradient is %v, and in PyTorch %v", c.name, name, ours, theirs)
		case ours && length(floats(want[name])) < whole/1000: // it cancels, as that of a bias before a batch norm does
			w.check(t, "cancelled gradient", c.name+", "+name, floats(grads[name]), floats(want[name]), whole, 5e-5)
		case ours && rounding(want, name) > 2e-5: // it nearly cancels, so that PyTorch in float32 loses digits too
			w.check(t, "ill-conditioned gradient", c.name+", "+name, floats(grads[name]), floats(want[name]), 0, 5*rounding(want, name))
		case ours:
			w.check(t, "gradient", c.name+", "+name, floats(grads[name]), floats(want[name]), 0, 5e-5)
		}
	}
}

// rounding returns how far PyTorch's gradient in float32 is from its own in float64.
func rounding(want tensors, name string) float64 {
	return distance(floats(want["float32."+name]), floats(want[name]), 0)
}

func TestOptimizersMatchPyTorch(t *testing.T) {
	const steps = 12
	groups := &optim.Groups{LR: map[string]float64{"layers.1": 0.02, "layers.1.weight": 0.005}, DecayMatricesOnly: true}
	var cases []layerCase
	for i, o := range []optim.Optimizer{
		optim.SGD{LR: 0.1},
		optim.SGD{LR: 0.05, Momentum: 0.9, WeightDecay: 0.02},
		optim.SGD{LR: 0.05, Momentum: 0.8, WeightDecay: 0.02, Nesterov: true},
		optim.SGD{LR: 0.5, Momentum: 0.9, WeightDecay: 0.01, Clip: 0.02},
		optim.SGD{LR: 0.1, Clip: 1000, Schedule: optim.Step{Every: 5, Gamma: 0.3}},
		optim.SGD{LR: 0.1, Momentum: 0.5, Schedule: optim.Step{Every: 3, Gamma: 0.5, WarmUp: 4}},
		optim.SGD{LR: 0.1, Momentum: 0.5, Schedule: optim.Cosine{Steps: steps}},
		optim.AdamW{LR: 0.003, Beta1: 0.9, Beta2: 0.999, Eps: 1e-8},
		optim.AdamW{LR: 0.01, Beta1: 0.7, Beta2: 0.9, Eps: 1e-4, WeightDecay: 0.2, Clip: 0.02},
		optim.AdamW{LR: 0.01, Beta1: 0.9, Beta2: 0.99, Eps: 1e-6, WeightDecay: 0.1, Schedule: optim.Cosine{Steps: steps, Floor: 0.1, WarmUp: 3}},
		optim.SGD{LR: 0.1, Momentum: 0.9, WeightDecay: 0.1, Nesterov: true, Clip: 0.05, Schedule: optim.Step{Every: 5, Gamma: 0.3}, Groups: groups},
		optim.SGD{LR: 0.1, WeightDecay: 0.1, Groups: &optim.Groups{NoDecay: []string{"layers.0"}}},
		optim.AdamW{LR: 0.002, Beta1: 0.9, Beta2: 0.99, Eps: 1e-6, WeightDecay: 2, Clip: 0.02, Schedule: optim.Cosine{Steps: steps, WarmUp: 3}, Groups: groups},
	} {
		m := randnet.New(uint64(i), "conv", "excite") // no norms: Adam would magnify the rounding in a gradient that cancels
		if i%3 == 1 {
			m.Freeze(3, "") // these must not decay either
		}
		cases = append(cases, layerCase{name: fmt.Sprintf("%T%+[1]v", o), rows: 6, Model: m, Optimizer: o, Steps: steps})
	}
	onEachSet(t, kernel.Portable, func(dir string) { askPyTorch(t, dir, cases) }, func(dir string) {
		w := worst{}
		for i, c := range cases {
			net := c.Model.Net()
			before, plan := Must(net.Weights()), Must(net.Training(c.Model.Config(c.rows, 2)))
			for range steps {
				Must(plan.Backward(c.Model.Batch(0, c.rows)))
				OK(plan.Update(c.Optimizer))
			}
			plan.Close()
			var got, want []float32
			after, theirs := Must(net.Weights()), answer(dir, i)
			for name := range before {
				ours, theirs := floats(after[name]), floats(theirs[name])
				for j, first := range floats(before[name]) {
					got, want = append(got, ours[j]-first), append(want, theirs[j]-first)
				}
			}
			w.check(t, "change of the weights", c.name, got, want, 0, 1e-4)
		}
		t.Log(w)
	})
}
