package nn

import (
	"fmt"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A Loss is what training minimises. Each is a mean, as its namesake in PyTorch is by default.
type Loss uint8

// The losses.
const (
	CrossEntropy Loss = iota // of scores or of log probabilities, against labels
	NLL                      // of log probabilities, against labels
	MSE                      // of outputs of any shape, against targets
	// BCE is the binary cross-entropy of logits of any shape, against targets from 0 to 1, as BCEWithLogitsLoss.
	// Each output answers its own question, so a row may have several labels.
	BCE
)

var lossNames = [...]string{CrossEntropy: "cross-entropy", NLL: "NLL", MSE: "MSE", BCE: "BCE"}

// String returns the loss's name.
func (l Loss) String() string {
	if int(l) >= len(lossNames) {
		return strconv.Itoa(int(l))
	}
	return lossNames[l]
}

// TakesLabels reports whether the loss compares a row's output with a class, and not with targets of the same shape.
func (l Loss) TakesLabels() bool { return l == CrossEntropy || l == NLL }

// lossOps gives the graph's operation for each Loss.
var lossOps = [...]graph.Op{CrossEntropy: graph.CrossEntropy, NLL: graph.NLL, MSE: graph.MSE, BCE: graph.BCE}

// checkLoss returns an error unless a loss suits the label smoothing, and the shape of a row of output.
func checkLoss(loss Loss, smoothing float64, output []int) error {
	switch {
	case loss > BCE:
		return fmt.Errorf("there is no loss %d", loss)
	case loss.TakesLabels() && len(output) != 1:
		return fmt.Errorf("the loss expects a vector of scores from each row, found shape %v", output)
	case !(smoothing >= 0 && smoothing <= 1) || smoothing > 0 && loss != CrossEntropy:
		return fmt.Errorf("label smoothing is for cross-entropy, and from 0 to 1: found %v", smoothing)
	}
	return nil
}

// checkProbabilities returns an error unless each target, of so many a row, is from 0 to 1.
func checkProbabilities(targets []float32, rowSize int) error {
	for i, target := range targets {
		if !(target >= 0 && target <= 1) {
			return fmt.Errorf("row %d has target %v, and BCE's are from 0 to 1", i/rowSize, target)
		}
	}
	return nil
}
