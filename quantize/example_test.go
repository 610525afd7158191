package quantize_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A small network is calibrated on half of 200 rows, and compared with its source on the others.
func Example() {
	layers := nn.Sequential{&nn.Linear{In: 32, Out: 64}, nn.Func(nn.Value.ReLU), &nn.Linear{In: 64, Out: 16}}
	float, err := models.CustomTensors("mlp", layers, []int{32}, 0)
	if err != nil {
		log.Fatal(err)
	}
	rows := make([]float32, 200*32) // real ones should be like those that the model will serve
	for i := range rows {
		rows[i] = float32(math.Sin(float64(i)))
	}
	inputs := map[string]tensor.Tensor{"input": tensor.Of(rows, 200, 32)}

	m, result, err := quantize.Tensors(context.Background(), float, inputs, quantize.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d layers in %v, with agreement %.2f on %d rows\n",
		result.Layers-len(result.FloatLayers), m.Precision, result.Agreement, result.Compared)
	// Output: 2 layers in int8, with agreement 1.00 on 100 rows
}

func ExampleImages() {
	float, err := models.Load("trained")
	if err != nil {
		log.Fatal(err)
	}
	photos, err := folder.Open("photos")
	if err != nil {
		log.Fatal(err)
	}
	m, result, err := quantize.Images(context.Background(), float, photos, nil, quantize.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.4f, and %.4f in float32\n", result.Accuracy, result.FloatAccuracy)
	if err := m.Save("trained-int8"); err != nil {
		log.Fatal(err)
	}
}
