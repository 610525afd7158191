package train_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// shades is a dataset of dark images, of class 0, and light ones.
type shades struct{}

func (shades) Len() int { return 100 }

func (shades) Read(_ context.Context, i int, dst *data.Example) error {
	dst.Label = i % 2
	dst.Image = vision.Image{Width: 28, Height: 28, Channels: 1, Pix: bytes.Repeat([]byte{byte(i + 150*dst.Label)}, 28*28)}
	return nil
}

func Example() {
	m, err := models.New(models.Architecture{Name: "convnet", Classes: 2, LayerSize: 16}, 0)
	if err != nil {
		log.Fatal(err)
	}
	status, err := train.Run(context.Background(), m, shades{}, train.Config{
		Epochs: 3, BatchSize: 10, Optimizer: optim.SGD{LR: 0.01, Momentum: 0.9}, Validation: shades{},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status.Steps, "steps, accuracy", status.Validation.Accuracy)
	// Output: 30 steps, accuracy 1
}
