package retrain_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
	"github.com/gaggle-ml/gaggle/vision"
)

// Two nights of a network of one's own. The second finds nothing new.
func Example() {
	ctx := context.Background()
	images, err := source.Open(ctx, source.Sample, source.Config{Test: true})
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "models")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	config := retrain.Config{
		Data:     images,
		Registry: registry.Registry{Dir: dir},
		New: func(classes int, seed uint64) (*models.Model, error) {
			layers := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 28 * 28, Out: classes}}
			grey := vision.Preprocess{Crop: 28, Mean: []float64{0.5}, Std: []float64{0.25}}
			return models.Custom("linear", layers, grey, seed)
		},
		Trials: 4,
		Epochs: 3,
	}
	for range 2 {
		result, err := retrain.Run(ctx, config)
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(result.Samples, "new samples; a winner went live:", result.Promoted)
	}
	// Output:
	// 1000 new samples; a winner went live: true
	// 0 new samples; a winner went live: false
}

// A published backbone gets a last layer for a folder of photos, whose settings are drawn from a space of one's own.
func ExampleRun_headOnly() {
	photos, err := folder.Open("photos")
	if err != nil {
		log.Fatal(err)
	}
	result, err := retrain.Run(context.Background(), retrain.Config{
		Data:     photos,
		Registry: registry.Registry{Dir: "models"},
		Name:     "photos",
		Init:     "hf://facebook/dinov2-small",
		HeadOnly: true,
		Space: func(d *tune.Draw) train.Config {
			return train.Config{
				Optimizer:      optim.AdamW{LR: d.LogUniform("lr", 1e-4, 1e-2), Schedule: optim.Cosine{}},
				LabelSmoothing: d.Uniform("smoothing", 0, 0.2),
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Version, result.Winner.Config, result.Reasons())
}
