package cli

// This file has what gaggle bench train and gaggle bench infer time: a step on one batch of noise.

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/engine/passes"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A benchPlan is a compiled model, with the step that is to be timed.
type benchPlan struct {
	step    func() error
	profile func() []nn.Timing // each layer's time, summed over all steps so far
	close   func()
}

// A compileFunc is compileTraining or compileInference. Every size of the inputs is known.
type compileFunc func(net *nn.Net, inputs []nn.Port, config nn.PlanConfig) (benchPlan, error)

func compileInference(net *nn.Net, inputs []nn.Port, config nn.PlanConfig) (benchPlan, error) {
	batch, err := benchInputs(inputs)
	if err != nil {
		return benchPlan{}, err
	}
	if len(inputs) == 1 {
		plan, err := compileRows(net, batch[inputs[0].Name], config)
		if err == nil {
			return plan, nil
		}
	}
	runner, err := net.Runner(config)
	if err != nil {
		return benchPlan{}, err
	}
	step := func() error {
		_, err := runner.Run(batch)
		return err
	}
	return benchPlan{step: step, profile: runner.Profile, close: runner.Close}, nil
}

// compileRows times an Inference, as the server runs a classifier. It fails for a model that needs a Runner.
func compileRows(net *nn.Net, input tensor.Tensor, config nn.PlanConfig) (benchPlan, error) {
	x, err := tensor.Values[float32](input)
	if err != nil || !net.Signature().Batched {
		return benchPlan{}, errors.New("the input is not rows of float32")
	}
	net, err = net.WithInput(input.Shape()[1:])
	if err != nil {
		return benchPlan{}, err
	}
	plan, err := net.Inference(config)
	if err != nil {
		return benchPlan{}, err
	}
	y := make([]float32, input.Shape()[0]*graph.Size(net.Output()))
	return benchPlan{step: func() error { return plan.Run(y, x) }, profile: plan.Profile, close: plan.Close}, nil
}

func compileTraining(net *nn.Net, inputs []nn.Port, config nn.PlanConfig) (benchPlan, error) {
	rowShapes := map[string][]int{}
	for _, port := range inputs {
		if len(port.Shape) == 0 || port.Shape[0] != config.MaxBatch {
			return benchPlan{}, fmt.Errorf("training needs inputs whose first size counts rows, and %s has the shape %v",
				port.Name, port.Shape)
		}
		rowShapes[port.Name] = port.Shape[1:]
	}
	output, err := outputRow(net, rowShapes)
	if err != nil {
		return benchPlan{}, err
	}
	loss := nn.CrossEntropy
	if len(output) != 1 {
		loss = nn.MSE
	}
	plan, err := net.Training(nn.TrainingConfig{PlanConfig: config, Inputs: rowShapes, Loss: loss})
	if err != nil {
		return benchPlan{}, err
	}
	batch, err := trainingBatch(inputs, loss, config.MaxBatch, graph.Size(output))
	if err != nil {
		plan.Close()
		return benchPlan{}, err
	}

	// Converting to the interface here keeps an allocation out of the step.
	var sgd optim.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	step := func() error {
		if _, err := plan.Backward(batch); err != nil {
			return err
		}
		return plan.Update(sgd)
	}
	return benchPlan{step: step, profile: plan.Profile, close: plan.Close}, nil
}

// outputRow returns the shape of a row of a network's first output, given that of a row of each input.
func outputRow(net *nn.Net, rowShapes map[string][]int) ([]int, error) {
	shapes := map[string][]int{}
	for name, row := range rowShapes {
		shapes[name] = append([]int{1}, row...)
	}
	g, err := passes.Specialize(link.Graph(net), shapes, nil)
	if err != nil {
		return nil, err
	}
	if len(g.Outputs) == 0 || len(g.Outputs[0].Node.Shape) == 0 {
		return nil, errors.New("training needs a model whose first output has rows")
	}
	return g.Outputs[0].Node.Shape[1:], nil
}

// trainingBatch returns a made-up batch. One with a lone input of float32 names itself as the next.
func trainingBatch(inputs []nn.Port, loss nn.Loss, rows, outputs int) (nn.Batch, error) {
	tensors, err := benchInputs(inputs)
	if err != nil {
		return nn.Batch{}, err
	}
	batch := nn.Batch{Inputs: tensors}
	x, err := tensor.Values[float32](tensors[inputs[0].Name])
	if err == nil && len(inputs) == 1 {
		batch = nn.Batch{Input: x, Next: x}
	}
	if loss == nn.MSE {
		batch.Targets = noise(rows * outputs)
		return batch, nil
	}
	random := mix.Rand(0, "labels")
	for range rows {
		batch.Labels = append(batch.Labels, random.IntN(outputs))
	}
	return batch, nil
}

func benchInputs(inputs []nn.Port) (map[string]tensor.Tensor, error) {
	tensors := map[string]tensor.Tensor{}
	for _, port := range inputs {
		t, err := benchInput(port)
		if err != nil {
			return nil, err
		}
		tensors[port.Name] = t
	}
	return tensors, nil
}

// benchInput returns noise for an input of float32, and ones for any other. Those serve as token IDs and as masks.
func benchInput(port nn.Port) (tensor.Tensor, error) {
	size, err := tensor.ByteSize(port.DType, port.Shape)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("input %s: %w", port.Name, err)
	}
	if err := memory.Check(fmt.Sprintf("input %s of shape %v", port.Name, port.Shape), size); err != nil {
		return tensor.Tensor{}, err
	}
	n := graph.Size(port.Shape)
	if port.DType == tensor.F32 {
		return tensor.FromBytes(port.DType, port.Shape, tensor.Of(noise(n)).Bytes())
	}
	one, err := cast(tensor.Scalar(true), port.DType)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(port.DType, port.Shape, slices.Repeat(one.Bytes(), n))
}

func noise(n int) []float32 {
	random := mix.Rand(0, "bench")
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}
