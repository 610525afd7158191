package serve

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A worker is what it takes to compute one batch: compiled plans, and buffers.
// It has no goroutine: the request that holds it runs it.
type worker struct {
	v       *version
	threads int
	batch   []*job // the jobs that it is computing, the leader first

	// A classifier's usual images need no allocation.
	plan          *nn.Inference // for up to maxBatch rows
	smallPlan     *nn.Inference // for up to smallBatch rows; nil but for a tiny model, where it is faster than plan
	input, output []float32     // room for maxBatch rows

	runner *nn.Runner // for any other inputs; nil until it is needed
}

// smallBatch is the most rows for a worker's smallPlan.
const smallBatch = 3

// warmUp compiles what it can before the first request. After an error, the worker must still be closed.
func (w *worker) warmUp() (err error) {
	v := w.v
	defer catchPanic(&err, v.log)
	if v.classes == 0 {
		return w.tryZeros()
	}
	w.input = make([]float32, v.maxBatch*v.imageSize)
	w.output = make([]float32, v.maxBatch*v.classes)
	w.plan, err = w.compile(v.maxBatch)
	if err == nil && v.model.Net.Flops() < tinyFlops {
		w.smallPlan, err = w.compile(smallBatch)
	}
	return err
}

// compile returns a classifier's plan for up to a number of rows. It runs the plan once, on an image of zeros,
// to warm it up and to refuse a model whose outputs are not finite.
func (w *worker) compile(rows int) (*nn.Inference, error) {
	plan, err := w.v.model.Net.Inference(nn.PlanConfig{MaxBatch: rows, Threads: w.threads})
	if err != nil {
		return nil, err
	}
	if err := plan.Run(w.output, w.input[:w.v.imageSize]); err != nil {
		plan.Close()
		return nil, err
	}
	if !scores.Finite(w.output[:w.v.classes]) {
		plan.Close()
		return nil, errNotFinite
	}
	return plan, nil
}

// tryZeros runs the model on zeros, with an image's usual size, and 1 for any other size that is free.
// Unless it takes images, a sound model may refuse such inputs.
func (w *worker) tryZeros() error {
	inputs := map[string]tensor.Tensor{}
	room := maxNumbers
	for _, p := range w.v.own.Inputs {
		shape := slices.Clone(p.Shape)
		for axis, size := range shape {
			if size == graph.Unknown {
				shape[axis] = 1
			}
		}
		if w.v.imageShape != nil {
			copy(shape[1:], w.v.imageShape)
		}
		size, err := tensor.ByteSize(p.DType, shape)
		room -= size / p.DType.Size()
		if err != nil || room < 0 {
			return fmt.Errorf("the input %q has shape %v, and a request's inputs may hold up to %d numbers",
				p.Name, shape, maxNumbers)
		}
		inputs[p.Name], _ = tensor.FromBytes(p.DType, shape, make([]byte, size)) // ByteSize has checked the shape
	}

	_, err := w.run(inputs)
	if w.v.imageShape == nil && errors.Is(err, nn.ErrInput) && !errors.Is(err, nn.ErrTooLarge) {
		return nil
	}
	return err
}

// close frees the worker's plans. It compiles them again if it is given more work.
func (w *worker) close() {
	if w.smallPlan != nil {
		w.smallPlan.Close()
	}
	if w.plan != nil {
		w.plan.Close()
	}
	if w.runner != nil {
		w.runner.Close()
	}
	w.smallPlan, w.plan, w.runner = nil, nil, nil
}

// compute runs the model on jobs that match, appends to their outputs, and sets their errors. If that fails, it
// computes each half of them, so that an error is in the end that of one job alone.
func (w *worker) compute(jobs []*job) {
	err := w.computeTogether(jobs)
	if errors.Is(err, errPanic) { // a plan may have been left in the middle of a step
		w.close()
	}
	if err != nil && len(jobs) > 1 {
		w.compute(jobs[:len(jobs)/2])
		w.compute(jobs[len(jobs)/2:])
		return
	}
	for _, j := range jobs {
		j.err = err
	}
}

func (w *worker) computeTogether(jobs []*job) (err error) {
	defer catchPanic(&err, w.v.log)
	if w.v.fitsPlan(jobs[0]) {
		return w.classify(jobs)
	}
	return w.runJoined(jobs)
}

// classify is the part of compute for a classifier's usual images.
func (w *worker) classify(jobs []*job) error {
	if w.plan == nil {
		if err := w.warmUp(); err != nil {
			return err
		}
	}
	size, classes := w.v.imageSize, w.v.classes
	images := func(j *job) []float32 { return j.inputs[0].Floats()[j.lo*size : j.hi*size] }
	input := images(jobs[0]) // a lone job needs no copying
	if len(jobs) > 1 {
		input = w.input[:0]
		for _, j := range jobs {
			input = append(input, images(j)...)
		}
	}

	plan := w.plan
	if len(input) <= smallBatch*size && w.smallPlan != nil {
		plan = w.smallPlan
	}
	if err := plan.Run(w.output, input); err != nil {
		return err
	}

	rest := w.output
	for _, j := range jobs {
		output := &j.outputs[0]
		output.Shape = append(output.Shape[:0], j.hi, classes)
		n := copy(output.Extend(j.rows()*classes), rest)
		rest = rest[n:]
	}
	return nil
}

// runJoined is the part of compute for any other inputs.
func (w *worker) runJoined(jobs []*job) (err error) {
	inputs := map[string]tensor.Tensor{}
	for i, p := range w.v.own.Inputs {
		inputs[p.Name], err = w.join(jobs, i)
		if err != nil {
			return err
		}
	}
	outputs, err := w.run(inputs)
	if err != nil {
		return err
	}
	if err := w.checkSize(jobs, outputs); err != nil {
		return err
	}
	for i, p := range w.v.own.Outputs {
		w.split(jobs, i, outputs[p.Name])
	}
	return nil
}

// checkSize returns an error if a batch's outputs show that those of a whole request will be too large.
func (w *worker) checkSize(jobs []*job, outputs map[string]tensor.Tensor) error {
	rows := rowsOf(jobs)
	for _, j := range jobs {
		numbers := 0
		for i, p := range w.v.own.Outputs {
			if j.wanted[i] {
				numbers += outputs[p.Name].Len() / rows * j.requestRows
			}
		}
		if numbers > maxNumbers {
			return statusf(http.StatusRequestEntityTooLarge,
				"a request's outputs may hold up to %d numbers, and these would hold %d", maxNumbers, numbers)
		}
	}
	return nil
}

// join returns the jobs' rows of an input, as one tensor.
func (w *worker) join(jobs []*job, input int) (tensor.Tensor, error) {
	first := &jobs[0].inputs[input]
	if !w.v.batched {
		return tensor.FromBytes(first.DType, first.Shape, first.Data)
	}
	data := slices.Clip(jobs[0].part(input)) // so that appending copies it
	for _, j := range jobs[1:] {
		data = append(data, j.part(input)...)
	}
	shape := slices.Clone(first.Shape)
	shape[0] = rowsOf(jobs)
	return tensor.FromBytes(first.DType, shape, data)
}

// split gives each job that wants an output its own rows of it.
func (w *worker) split(jobs []*job, output int, t tensor.Tensor) {
	shape, rest := t.Shape(), t.Bytes()
	rowBytes := len(rest) / rowsOf(jobs)
	for _, j := range jobs {
		size := j.rows() * rowBytes
		if j.wanted[output] {
			a := &j.outputs[output]
			a.Data = append(a.Data, rest[:size]...)
			a.Shape = append(a.Shape[:0], shape...)
			if w.v.batched {
				a.Shape[0] = j.hi
			}
		}
		rest = rest[size:]
	}
}

// run runs the worker's runner, which it makes if there is none yet.
func (w *worker) run(inputs map[string]tensor.Tensor) (map[string]tensor.Tensor, error) {
	if w.runner == nil {
		c := nn.PlanConfig{MaxBatch: w.v.maxBatch, Threads: w.threads, MaxBytes: maxPlanBytes}
		runner, err := w.v.model.Net.Runner(c)
		if err != nil {
			return nil, err
		}
		w.runner = runner
	}
	return w.runner.Run(inputs)
}
