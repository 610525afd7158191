package data_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/vision"
)

// dots is a dataset of ten images of one pixel.
type dots struct{}

func (dots) Len() int { return 10 }

func (dots) Read(_ context.Context, i int, dst *data.Example) error {
	dst.Image.Reset(1, 1, 1)
	dst.Image.Pix[0], dst.Label = byte(i), i%2
	return nil
}

func Example() {
	loader := data.Loader{
		Dataset: dots{}, BatchSize: 4, NoShuffle: true,
		Preprocess: vision.Preprocess{Crop: 1, Mean: []float64{0.5}, Std: []float64{0.5}},
	}
	for batch, err := range loader.Epoch(context.Background(), 0) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(batch.Samples, batch.Labels)
	}
	// Output:
	// [0 1 2 3] [0 1 0 1]
	// [4 5 6 7] [0 1 0 1]
	// [8 9] [0 1]
}
