package torch_test

import (
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/tensor/torch"
)

// The file holds a model's state dict and an optimizer's.
func Example() {
	weights, err := torch.ReadFile("testdata/pair.pt")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(weights), "tensors, and weight is", weights["weight"])
	// Output: 6 tensors, and weight is float32[2 3]
}
