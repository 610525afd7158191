package models

// A classifier with one output tells two classes apart: the sigmoid of that logit is the probability of class 1.

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/classes"
)

// hasOneLogit reports whether the model is such a classifier. One that was trained here on a single class is not.
func (i *Info) hasOneLogit() bool {
	return i.Architecture.Classes == 1 && len(i.Labels) != 1 && len(i.Seen) == 0
}

// ClassCount returns how many classes a classifier tells apart. That is Architecture.Classes, which counts its
// outputs, except that one logit stands for two classes.
func (i *Info) ClassCount() int {
	if i.hasOneLogit() {
		return 2
	}
	return i.Architecture.Classes
}

// ClassScores returns a score for each class, given a classifier's outputs for one image. They are the outputs
// themselves, unless there is one logit. Then class 0 has a score of zero, so that their softmax is its sigmoid.
func (i *Info) ClassScores(outputs []float32) []float32 {
	if len(outputs) != 1 || !i.hasOneLogit() {
		return outputs
	}
	pair := []float32{0, outputs[0]}
	if i.Softmax { // the model has applied the sigmoid
		pair[0] = 1 - pair[1]
	}
	return pair
}

// setLabels names the classes of a model from elsewhere.
func (i *Info) setLabels(labels []string) {
	i.Labels = labels
	if i.Architecture.Classes == 1 {
		i.Labels = classes.OfLogit(labels)
	}
}

// splitLogit turns the weights of one logit, in some lines, into those of two scores that differ by it.
func splitLogit(weights []float32, lines int) (split []float32) {
	for line := range slices.Chunk(weights, len(weights)/lines) {
		for _, half := range []float32{-0.5, 0.5} {
			for _, w := range line {
				split = append(split, half*w)
			}
		}
	}
	return split
}
