package main

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// printWeights prints the checksum of each model as it starts, and after some short runs.
func printWeights() {
	fmt.Println("convnet-initial exact", checksum(convNet()))
	fmt.Println("own-initial exact", checksum(ownModel()))
	fmt.Println("resnet18-initial exact", checksum(resNet()))

	sgd := optim.SGD{LR: 0.02, Momentum: 0.9, WeightDecay: 5e-4}
	adamW := optim.AdamW{LR: 0.003, WeightDecay: 0.01, Schedule: optim.Cosine{WarmUp: 2}}
	nesterov := optim.SGD{LR: 0.02, Momentum: 0.9, Nesterov: true, Clip: 0.5, Schedule: optim.Step{Every: 4}}

	run("convnet-sgd", convNet, 1, train.Config{Optimizer: sgd})
	run("convnet-sgd-2-ranks", convNet, 2, train.Config{Optimizer: sgd})
	run("convnet-dropout-sgd", convNetWithDropout, 1, train.Config{Optimizer: sgd})
	run("own-adamw", ownModel, 1, train.Config{Optimizer: adamW})
	run("own-adamw-augmented", ownModel, 1, train.Config{Optimizer: adamW, Augment: &vision.Augmentation{}})
	run("own-adamw-2-ranks-sync-batch-norm", ownModel, 2, train.Config{Optimizer: adamW, SyncBatchNorm: true})
	run("own-nesterov-clipped-smoothed-accumulated", ownModel, 1,
		train.Config{Optimizer: nesterov, LabelSmoothing: 0.1, Accumulate: 2})
	run("resnet18-sgd", resNet, 1, train.Config{Optimizer: sgd, BatchSize: 4, MaxSteps: 2})
}

func convNet() *models.Model {
	return must(models.New(models.Architecture{Name: "convnet", Classes: classes, LayerSize: 32}, 1))
}

// convNetWithDropout has too few channels to fill a vector, so its dropout works on another layout than ownNetwork's.
func convNetWithDropout() *models.Model {
	module := nn.Sequential{
		&nn.Conv2d{In: 1, Out: 3, Kernel: 3},
		nn.Func(func(x nn.Value) nn.Value { return x.MaxPool2d(3).ReLU().Dropout(0.25).Flatten() }),
		&nn.Linear{In: 192, Out: 32},
		nn.Func(func(x nn.Value) nn.Value { return x.ReLU().Dropout(0.5) }),
		&nn.Linear{In: 32, Out: classes},
	}
	return must(models.Custom("dropout", module, convNet().Preprocess, 1))
}

func resNet() *models.Model {
	m := must(models.New(models.Architecture{Name: "resnet18", Classes: classes}, 1))
	return must(m.WithPreprocess(preprocess(32)))
}

// run trains for two epochs, each of which ends with a short batch, and prints the checksum of rank 0's weights.
func run(name string, newModel func() *models.Model, ranks int, config train.Config) {
	config.Epochs, config.Seed = 2, 7
	check(dist.Local(context.Background(), ranks, func(ctx context.Context, group *dist.Group) error {
		m, config := newModel(), config
		config.Group = group
		if _, err := train.Run(ctx, m, bands(75), config); err != nil {
			return err
		}
		if group.Rank() == 0 {
			fmt.Println(name, "exact", checksum(m))
		}
		return nil
	}))
}
