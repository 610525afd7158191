package cli

// This file has gaggle predict --inputs, and the printing of tensors.

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// predictRows is the most rows of --inputs that are computed at a time. More would take memory, and gain little.
const predictRows = 16

func (c *predictCommand) runTensors(ctx context.Context) error {
	ports := c.model.Net.Signature().Inputs
	inputs, err := c.readInputs(c.inputsFile, ports)
	if err != nil {
		return err
	}
	outputs, err := c.compute(ctx, inputs, min(rowsOf(inputs, ports), predictRows))
	if err != nil {
		return fmt.Errorf("%s: %w", c.inputsFile, err)
	}
	if c.outputsFile != "" {
		if err := writeTensors(c.outputsFile, outputs); err != nil {
			return err
		}
	}
	return c.printOutputs(c.inputsFile, outputs)
}

// rowsOf returns the first size of the first input, or 0 if there is none.
func rowsOf(inputs namedTensors, ports []nn.Port) int {
	if len(ports) == 0 || len(inputs[ports[0].Name].Shape()) == 0 {
		return 0
	}
	return inputs[ports[0].Name].Shape()[0]
}

// compute runs the model once. A run cannot be stopped, so a signal leaves it behind for the process's exit to end.
func (c *predictCommand) compute(ctx context.Context, inputs namedTensors, rows int) (namedTensors, error) {
	runner, err := c.model.Net.Runner(nn.PlanConfig{MaxBatch: rows, Threads: c.threads})
	if err != nil {
		return nil, err
	}
	var outputs namedTensors
	done := make(chan error, 1)
	go func() {
		defer runner.Close()
		var err error
		outputs, err = runner.Run(inputs)
		done <- err
	}()
	select {
	case err := <-done:
		return outputs, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// printOutputs prints the outputs for a file. Their values are left out if they go to --outputs.
func (c *predictCommand) printOutputs(file string, outputs namedTensors) error {
	var all []fields
	for _, port := range c.model.Net.Signature().Outputs {
		t := outputs[port.Name]
		one := fields{"name": port.Name, "dtype": t.DType().String(), "shape": append([]int{}, t.Shape()...)}
		text := fmt.Sprintf("%s: %s %v", file, port.Name, t)
		if c.outputsFile == "" {
			if !c.json {
				t = leading(t, shownValues+1)
			}
			data, err := tensorData(t)
			if err != nil {
				return err
			}
			one["data"] = data
			text += firstValues(data)
		}
		all = append(all, one)
		if err := c.print(nil, "%s", text); err != nil {
			return err
		}
	}
	return c.print(fields{"file": file, "outputs": all}, "")
}

// tensorData returns a tensor's elements, in order, as values for JSON.
func tensorData(t tensor.Tensor) ([]any, error) {
	switch d := t.DType(); {
	case d == tensor.Bool:
		return boxed[bool](t)
	case d == tensor.U64:
		return boxed[uint64](t)
	case d == tensor.F64:
		return boxed[float64](t)
	case isFloat(d):
		return boxed[float32](t)
	}
	return boxed[int64](t)
}

// boxed returns a tensor's elements as Ts. JSON has no infinity and no NaN, so those are nil.
func boxed[T tensor.Element](t tensor.Tensor) ([]any, error) {
	values, err := valuesAs[T](t)
	if err != nil {
		return nil, err
	}
	numbers, err := valuesAs[float64](t)
	if err != nil {
		return nil, err
	}
	data := make([]any, len(values))
	for i, x := range numbers {
		if !math.IsNaN(x) && !math.IsInf(x, 0) {
			data[i] = values[i]
		}
	}
	return data, nil
}

// shownValues is how many of an output's values are printed as text.
const shownValues = 6

// leading returns a vector of up to n of a tensor's first elements.
func leading(t tensor.Tensor, n int) tensor.Tensor {
	n = min(n, t.Len())
	first, _ := tensor.FromBytes(t.DType(), []int{n}, t.Bytes()[:n*t.DType().Size()]) // the sizes agree
	return first
}

// firstValues returns a few values, each after a space.
func firstValues(data []any) string {
	var text strings.Builder
	for _, x := range data[:min(len(data), shownValues)] {
		switch x.(type) {
		case nil:
			text.WriteString(" (not finite)")
		case float32, float64:
			fmt.Fprintf(&text, " %.4g", x)
		default:
			fmt.Fprint(&text, " ", x)
		}
	}
	if len(data) > shownValues {
		text.WriteString(" …")
	}
	return text.String()
}
