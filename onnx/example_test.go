package onnx_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A network is written to a file, read back, and run on two rows.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "model.onnx")
	net, err := nn.New(nn.Sequential{&nn.Linear{In: 4, Out: 3}, nn.Func(nn.Value.ReLU)}, nn.Config{Input: []int{4}})
	if err != nil {
		log.Fatal(err)
	}
	if err := onnx.WriteFile(path, &onnx.Model{Net: net}); err != nil {
		log.Fatal(err)
	}

	m, err := onnx.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	input := m.Net.Signature().Inputs[0]
	fmt.Println(input.Name, input.DType, input.Shape)

	runner, err := m.Net.Runner(nn.PlanConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer runner.Close()
	rows := tensor.Of([]float32{1, 2, 3, 4, 5, 6, 7, 8}, 2, 4)
	outputs, err := runner.Run(map[string]tensor.Tensor{input.Name: rows})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("output", outputs["output"].Shape())
	// Output:
	// input float32 [-1 4]
	// output [2 3]
}
