package tensor_test

import (
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/tensor"
)

func Example() {
	t := tensor.Of([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	values, err := tensor.Values[float32](t)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.DType(), t.Shape(), values[3:])
	// Output: float32 [2 3] [4 5 6]
}
