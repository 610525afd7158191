// Custom trains a network of its own on a folder with a subfolder of images for each class.
//
//	go run ./examples/custom photos trained
//	gaggle run -n 2 -- go run ./examples/custom photos trained
//
// Ctrl-C saves a checkpoint, and the same command resumes from it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Block is a residual block: a depthwise convolution, a squeeze-and-excitation gate, and a pointwise convolution.
// Package nn finds its layers through its exported fields.
type Block struct {
	Depthwise, Gate, Pointwise *nn.Conv2d
	Norm                       *nn.BatchNorm
}

// Forward only describes the computation. It runs once, and nn reports any shape that does not fit.
func (b *Block) Forward(x nn.Value) nn.Value {
	y := b.Norm.Forward(b.Depthwise.Forward(x)).ReLU()
	gate := b.Gate.Forward(y.AdaptiveAvgPool2d(1, 1)).Sigmoid()
	return x.Add(b.Pointwise.Forward(y.Mul(gate)))
}

// network classifies images of 32×32, which its first convolution and its pool shrink to 4×4.
func network(classes int) nn.Module {
	const width = 32
	return nn.Sequential{
		&nn.Conv2d{In: 3, Out: width, Kernel: 4, Stride: 4},
		&Block{
			Depthwise: &nn.Conv2d{In: width, Out: width, Kernel: 3, Padding: 1, Groups: width, NoBias: true},
			Gate:      &nn.Conv2d{In: width, Out: width, Kernel: 1},
			Pointwise: &nn.Conv2d{In: width, Out: width, Kernel: 1},
			Norm:      &nn.BatchNorm{Channels: width},
		},
		nn.Func(func(x nn.Value) nn.Value { return x.AvgPool2d(2).GELU().Flatten().Dropout(0.1) }),
		&nn.Linear{In: width * 4 * 4, Out: classes},
	}
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: custom IMAGES OUT")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(images, out string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	group, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return err
	}
	defer group.Close()

	dataset, err := folder.Open(images)
	if err != nil {
		return err
	}

	module := network(len(dataset.Labels()))
	preprocess := vision.ImageNet()
	preprocess.Resize = 32
	preprocess.Crop = 32
	const seed = 0
	model, err := models.Custom("gated", module, preprocess, seed)
	if err != nil {
		return err
	}
	model.Labels = dataset.Labels()

	status, err := train.Run(ctx, model, dataset, train.Config{
		Epochs:    10,
		Optimizer: optim.AdamW{LR: 0.003, WeightDecay: 0.01, Schedule: optim.Cosine{WarmUp: 5}},
		Workers:   2,
		Group:     group,
		Dir:       out,
	})
	if err != nil {
		return err
	}
	if group.Rank() > 0 {
		return nil
	}

	// The folder holds the network's graph too, so any program loads it, and "gaggle serve" serves it.
	saved, err := models.Load(out)
	if err != nil {
		return err
	}
	score, err := train.Evaluate(ctx, saved, dataset, train.EvalConfig{})
	if err != nil {
		return err
	}
	fmt.Printf("After %d steps, %s classifies %.0f%% of its training images rightly.\n",
		status.Steps, out, 100*score.Accuracy)
	return nil
}
