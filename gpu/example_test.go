package gpu_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/gpu"
	"github.com/gaggle-ml/gaggle/models"
)

// This takes a GPU if there is one. A nil device is the CPU.
func ExampleOpen() {
	device, err := gpu.Open(gpu.ByRank)
	if err != nil && !errors.Is(err, gpu.ErrNoGPU) {
		log.Fatal(err)
	}
	model, err := models.New(models.Architecture{Name: "convnet"}, 0)
	if err != nil {
		log.Fatal(err)
	}
	if err := model.Net.MoveTo(device); err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Net.Device() == device)
	// Output: true
}
