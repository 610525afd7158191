// Publish trains a network of its own, and makes it live unless it is worse than the live one.
// A serve.Server answers with it, given the same network in its Config.Modules.
//
//	go run ./examples/publish photos/train photos/val models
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
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: publish TRAINING VALIDATION REGISTRY")
	}
	ctx := context.Background()
	training, validation := must(folder.Open(os.Args[1])), must(folder.Open(os.Args[2]))
	network := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 16 * 16, Out: len(training.Labels())}}
	m := must(models.Custom("linear", network, vision.Preprocess{Crop: 16, Mean: []float64{0.5}, Std: []float64{0.25}}, 0))
	m.Labels = training.Labels()
	must(train.Run(ctx, m, training, train.Config{Validation: validation}))

	rule := registry.Rule{Compare: train.ByAccuracy(validation, train.EvalConfig{})}
	outcome := must(registry.Registry{Dir: os.Args[3]}.Publish(ctx, "photos", m, rule))
	fmt.Printf("Version %d is stored. Live: %v\n", outcome.Version, outcome.Promoted)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
