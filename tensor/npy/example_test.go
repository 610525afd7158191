package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

func Example() {
	var file bytes.Buffer
	if err := npy.Write(&file, tensor.Of([]int16{1, 2, 3, 4}, 2, 2)); err != nil {
		log.Fatal(err)
	}
	t, err := npy.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t)
	// Output: int16[2 2]
}
