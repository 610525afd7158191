package safetensors_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func Example() {
	var file bytes.Buffer
	if err := safetensors.Write(&file, map[string]tensor.Tensor{"fc.bias": tensor.Of([]float32{0.5, -1})}); err != nil {
		log.Fatal(err)
	}
	weights, err := safetensors.Read(&file, int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(weights)
	// Output: map[fc.bias:float32[2]]
}
