package serve

import (
	"context"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/cpu"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// A faultyDevice is the CPU, but its plans panic if their last input holds a certain value.
type faultyDevice struct{ fatal atomic.Int32 }

type faultyExecutor struct {
	executor.Executor
	device *faultyDevice
}

type faultyPlan struct {
	executor.Plan
	device *faultyDevice
}

func (*faultyDevice) String() string { return "faulty" }

func (d *faultyDevice) NewExecutor(params []*graph.Param) (executor.Executor, error) {
	e, err := cpu.New(Must(kernel.Select()), params)
	return faultyExecutor{e, d}, err
}

func (e faultyExecutor) Compile(program *graph.Graph, c executor.Config) (executor.Plan, error) {
	p, err := e.Executor.Compile(program, c)
	return faultyPlan{p, e.device}, err
}

func (p faultyPlan) Run(b executor.Batch) (executor.Totals, error) {
	if slices.Contains(executor.Floats(b.Inputs[len(b.Inputs)-1]), float32(p.device.fatal.Load())) {
		panic("a fault\n\nits stack")
	}
	return p.Plan.Run(b)
}

func TestAPanicIsOneRequestsAlone(t *testing.T) {
	q, vectors := lookUp(1, 2)
	unlucky := send(sent{"ids", "INT64", []int{1, 1}, "[2]"}, sent{"divisors", "FP32", []int{1, 1, 1}, "[13]"})
	for _, c := range []struct {
		model           *models.Model
		good, bad, want string
	}{
		{lookup(), q.text, unlucky.text, vectors},
		{always(2), good, strings.Replace(good, "0", "13", 1), `"result":[2]`},
	} {
		device, logged := &faultyDevice{}, &lines{}
		device.fatal.Store(13)
		f := single(t, Config{Device: device, Log: log.New(logged, "", 0)}, c.model)
		release := f.hold(t)
		first, second, third := f.enqueue(t, c.good), f.enqueue(t, c.bad), f.enqueue(t, c.good)
		release()
		a := <-second
		if !a.is(500, "a fault") || a.is(500, "stack") || !strings.Contains(logged.String(), "faultyPlan.Run") {
			t.Errorf("got %v, and the log %q", a, logged)
		}
		for _, a := range []answer{<-first, <-third, f.post(c.good)} {
			if !a.is(200, c.want) {
				t.Errorf("got %v, want %s", a, c.want)
			}
		}
	}
}

func TestAVersionThatPanicsIsNotServed(t *testing.T) {
	device := &faultyDevice{}
	device.fatal.Store(13)
	f := start(t, Config{Device: device}, always(1))
	device.fatal.Store(0) // which warming up meets
	Must(f.Publish(context.Background(), "mnist", always(2), registry.Rule{Force: true}))
	Eventually(t, "a report of the panic", func() bool { return strings.Contains(f.get("/mnist").Problem, "a fault") })
	if a := f.post(strings.ReplaceAll(good, "0", "1")); !a.is(200, `"result":[1]`) {
		t.Errorf("got %v", a)
	}
}

func TestAClassifierThatMixesRowsSeesEachAlone(t *testing.T) {
	var b graph.Builder
	means := b.Add(graph.ReduceMean, false, b.Input("pixels", tensor.F32, []int{free, 3, 1, 1}, nil), b.Ints(2, 3))
	b.Output("scores", b.Add(graph.Add, nil, means, b.Add(graph.ReduceSum, true, means, b.Ints(0))), nil)
	m := tensorModel(&b, nil)
	m.Kind, m.Architecture.Classes = models.Classifier, 3
	m.Preprocess = vision.Preprocess{Crop: 1, Mean: []float64{0, 0, 0}, Std: []float64{1, 1, 1}}
	a := single(t, Config{}, m).infer(send(sent{"pixels", "FP32", []int{2, 3, 1, 1}, "[1,2,3,10,20,30]"}))
	if !a.is(200, "[2,4,6,20,40,60]") {
		t.Errorf("got %v", a)
	}
}
