// Nightly runs one night of the cycle for a network of its own, on a folder with a subfolder of images for each class.
// Run it again whenever files or classes have been added. "gaggle serve --model-dir models" serves what is live.
//
//	go run ./examples/nightly photos models
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/vision"
)

// network is called only on the first night. Later ones continue from the live model, and add any new class to it.
func network(classes int, seed uint64) (*models.Model, error) {
	layers := nn.Sequential{
		nn.Func(nn.Value.Flatten),
		&nn.Linear{In: 16 * 16, Out: 64},
		nn.Func(nn.Value.ReLU),
		&nn.Linear{In: 64, Out: classes},
	}
	grey := vision.Preprocess{Crop: 16, Mean: []float64{0.5}, Std: []float64{0.25}}
	return models.Custom("perceptron", layers, grey, seed)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: nightly IMAGES REGISTRY")
	}
	photos, err := folder.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	result, err := retrain.Run(context.Background(), retrain.Config{
		Data:     photos,
		Registry: registry.Registry{Dir: os.Args[2]},
		Name:     "photos",
		New:      network,
		Notice:   func(text string) { log.Print(text) },
	})
	switch {
	case err != nil:
		log.Fatal(err)
	case result.Version == 0:
		fmt.Println("Nothing is new.")
	case result.Promoted:
		fmt.Printf("Version %d is live.\n", result.Version)
	default:
		fmt.Printf("Version %d was refused: %q\n", result.Version, result.Reasons())
	}
}
