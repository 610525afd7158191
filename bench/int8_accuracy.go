package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

// Each model here is wholly in int8, as --max-drop 1 leaves it, so that no check of Gaggle's helps its figures.

// int8Accuracy measures what quantising costs published models on photographs, and a fine-tuned one on Fashion-MNIST.
func (b *bench) int8Accuracy() error {
	if err := b.fineTunedInInt8(); err != nil {
		return err
	}
	for _, repository := range []string{"microsoft/resnet-50", "google/vit-base-patch16-224"} {
		if err := b.int8Agreement(repository); err != nil {
			return err
		}
	}
	return nil
}

// int8Agreement compares Gaggle's int8 model, and ONNX Runtime's, with the float one.
func (b *bench) int8Agreement(repository string) error {
	const (
		calibrationCrops = "48" // Gaggle calibrates on half of them, and ONNX Runtime on all
		crops            = 96
	)
	dir, err := os.MkdirTemp(b.dir, "agreement-")
	if err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	model, calibration, inputs := "hf://"+repository, in("calibration.npz"), in("crops.npz")
	for _, c := range []command{
		b.peer("zoo", "make_crops.py", repository, calibration, calibrationCrops, inputs, fmt.Sprint(crops)),
		b.gaggle("predict", model, "--inputs", inputs, "--outputs", in("float.npz")),
		b.gaggle("models", "quantize", model, "--inputs", calibration, "--out", in("int8"), "--max-drop", "1"),
		b.gaggle("predict", in("int8"), "--inputs", inputs, "--outputs", in("ours.npz")),
		b.gaggle("models", "export", model, "-o", in("float.onnx")),
		b.peer("zoo", "agree_onnx.py", in("float.onnx"), calibration, inputs, in("peer.npz")).withoutJemalloc(),
	} {
		if _, err := b.run(c); err != nil {
			return err
		}
	}

	outputs := map[string][][]float32{}
	for _, side := range []string{"float", "ours", "peer"} {
		file, err := npy.ReadArchiveFile(in(side + ".npz"))
		if err != nil {
			return err
		}
		values, err := tensor.Values[float32](file["output"])
		if err != nil {
			return err
		}
		outputs[side] = slices.Collect(slices.Chunk(values, len(values)/crops))
	}
	ourShare, ourDivergence := compareScores(outputs["float"], outputs["ours"])
	peerShare, peerDivergence := compareScores(outputs["float"], outputs["peer"])
	label := fmt.Sprintf("%s in int8, share with float32's class (ONNX Runtime)", filepath.Base(repository))
	b.report.add(pairRow(label, ourShare, peerShare).judged("≥ peer", ourShare >= peerShare))
	b.report.add(costRow("  its divergence from float32, nats", ourDivergence, peerDivergence).ratioAtMost(1))
	return nil
}

// compareScores returns the share of rows whose best class is the same, and the mean Kullback-Leibler divergence.
func compareScores(want, got [][]float32) (share, divergence float64) {
	for row, p := range want {
		q := got[row]
		if scores.Best(p) == scores.Best(q) {
			share++
		}
		pSum, qSum := scores.LogSumExp(p), scores.LogSumExp(q)
		for class := range p {
			logP, logQ := float64(p[class])-pSum, float64(q[class])-qSum
			divergence += math.Exp(logP) * (logP - logQ)
		}
	}
	return share / float64(len(want)), divergence / float64(len(want))
}

// fineTunedInInt8 fine-tunes a ResNet-18 on some of Fashion-MNIST, and scores it in both precisions on unseen images.
func (b *bench) fineTunedInInt8() error {
	const trained, unseen, margin = 3000, 3000, 0.01
	photos, model := filepath.Join(b.dir, "int8-photos"), filepath.Join(b.dir, "int8-tuned")
	if err := b.writeFashion(filepath.Join(photos, "train"), trainingSplit, 0, trained); err != nil {
		return err
	}
	if err := b.writeFashion(filepath.Join(photos, "test"), testSplit, 0, unseen); err != nil {
		return err
	}
	_, err := b.run(b.gaggle("train", "--init", "hf://timm/resnet18.a1_in1k", "--image-size", "64", "--data", photos,
		"--epochs", "1", "--no-augment", "--out", model))
	if err != nil {
		return err
	}
	r, err := b.run(b.gaggle("models", "quantize", model, "--data", photos, "--out", model+"-int8", "--max-drop", "1"))
	if err != nil {
		return err
	}
	quantized, err := r.number("accuracy")
	if err != nil {
		return err
	}
	float, err := r.number("float_accuracy")
	if err != nil {
		return err
	}
	const rounding = 1e-9 // so that a gap of just the margin is within it
	accuracy := pairRow("Fine-tuned resnet18 in int8, accuracy (in float32)", quantized, float)
	b.report.add(accuracy.judged("−0.01", quantized >= float-margin-rounding))
	return nil
}
