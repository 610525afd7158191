package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// saveOwn trains ownNetwork on the photos, and saves it.
func saveOwn() {
	m := ownModel()
	m.Labels = labels
	must(train.Run(context.Background(), m, must(folder.Open("photos")), train.Config{BatchSize: 8}))
	check(m.Save("own-network"))
}

// loadOwn loads what saveOwn saved, scores it on other photos, trains it on them and saves it again.
func loadOwn() {
	ctx := context.Background()
	later := must(folder.Open("later"))
	m := must(models.LoadInto("own-network", ownNetwork()))
	score := must(train.Evaluate(ctx, m, later, train.EvalConfig{}))
	fmt.Printf("loaded %s %v ", m.Architecture.Name, m.Labels)
	fmt.Printf("with accuracy %.2f and loss %.2f\n", score.Accuracy, score.Loss)
	fmt.Println("loaded weights", checksum(m))

	status := must(train.Run(ctx, m, later, train.Config{BatchSize: 8}))
	check(m.Save("own-network"))
	fmt.Println("steps", status.Steps)
	fmt.Println("exact weights", checksum(must(models.LoadInto("own-network", ownNetwork()))))
}

// adamWRun trains ownNetwork on the photos for three epochs of 8 steps, or resumes that run.
func adamWRun(ctx context.Context, progress func(train.Status)) (*models.Model, error) {
	m := ownModel()
	_, err := train.Run(ctx, m, must(folder.Open("photos")), train.Config{
		BatchSize:  8,
		Optimizer:  optim.AdamW{LR: 0.003, WeightDecay: 0.01, Schedule: optim.Cosine{WarmUp: 2}},
		Augment:    &vision.Augmentation{},
		Validation: must(folder.Open("later")),
		Seed:       7,
		Dir:        "adamw-run",
		Progress:   progress,
	})
	return m, err
}

// startRun stops the run in the middle of its second epoch.
func startRun() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	_, err := adamWRun(ctx, func(s train.Status) {
		if s.Steps == 11 {
			stop()
		}
	})
	if !errors.Is(err, train.ErrStopped) {
		log.Fatalf("the run did not stop: %v", err)
	}
}

// finishRun prints the steps that it takes to finish the run, and the weights' checksum.
func finishRun() {
	var steps []int
	m := must(adamWRun(context.Background(), func(s train.Status) { steps = append(steps, s.Steps) }))
	fmt.Println("steps", steps)
	fmt.Println("exact weights", checksum(m))
}

// trial is a program to tune. Given x and y, it reports four falling losses, or fails if x is large.
// It adds its number to the file trials.log.
func trial() {
	record := must(os.OpenFile("trials.log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644))
	must(fmt.Fprintln(record, os.Getenv("GAGGLE_TRIAL")))
	check(record.Close())

	x := must(strconv.ParseFloat(os.Args[2], 64))
	y := must(strconv.ParseFloat(os.Args[3], 64))
	if x > 0.85 {
		log.Fatal("x is too large")
	}
	check(os.WriteFile(filepath.Join(os.Getenv("GAGGLE_TRIAL_DIR"), "x.txt"), []byte(os.Args[2]+"\n"), 0o644))
	for step := 1.0; step <= 4; step++ {
		fmt.Printf("{\"loss\": %.6f}\n", (x-0.3)*(x-0.3)+y+1/step)
	}
}
