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
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, trainingDir, validationDir, registryDir string) error {
	training, err := folder.Open(trainingDir)
	if err != nil {
		return err
	}
	validation, err := folder.Open(validationDir)
	if err != nil {
		return err
	}

	network := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 16 * 16, Out: len(training.Labels())}}
	preprocess := vision.Preprocess{Crop: 16, Mean: []float64{0.5}, Std: []float64{0.25}} // grey, 16×16
	const seed = 0
	model, err := models.Custom("linear", network, preprocess, seed)
	if err != nil {
		return err
	}
	model.Labels = training.Labels()
	if _, err := train.Run(ctx, model, training, train.Config{Validation: validation}); err != nil {
		return err
	}

	// The rule scores the new model and the live one on the same images.
	rule := registry.Rule{Compare: train.ByAccuracy(validation, train.EvalConfig{})}
	outcome, err := registry.Registry{Dir: registryDir}.Publish(ctx, "photos", model, rule)
	if err != nil {
		return err
	}
	fmt.Printf("Version %d is stored. Live: %v\n", outcome.Version, outcome.Promoted)
	return nil
}
