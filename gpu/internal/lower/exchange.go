package lower

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// bucketSize is the least number of gradients, 4 MiB of them, in each bucket but the last.
// The ranks sum one bucket while the next is copied from the device.
const bucketSize = 1 << 20

// An exchange adds up gradients over the parts of a step, and over the ranks.
type exchange struct {
	accumulating bool      // whether the gradients are those of this step's earlier parts
	held         arrays    // those gradients, while the current part's are computed
	addHeld      program   // adds held to the gradients; compiled on first use
	host         []float32 // all gradients, end to end, for the ranks to sum
}

// accumulate runs a pass, and adds to its gradients those of the step's earlier parts.
func (t *training) accumulate(pass func() error) error {
	if !t.accumulating {
		t.grads.free() // to make room
		return pass()
	}

	if t.addHeld == nil {
		addHeld, err := t.build(func(b *builder) {
			for _, p := range t.trained {
				b.write(t.grads[p], b.read(t.grads[p]).add(b.read(t.held[p])))
			}
		})
		if err != nil {
			return err
		}
		t.addHeld = addHeld
	}

	for _, p := range t.trained {
		t.held[p].set(t.grads[p].take())
	}
	defer t.held.free()
	if err := pass(); err != nil {
		return err
	}
	return t.addHeld.run()
}

// sumOverRanks replaces the gradients and the totals with their sums over all ranks.
func (t *training) sumOverRanks() error {
	sendErr := t.sendGradients()
	waitErr := t.Ranks.Wait() // even after a failure, since a bucket may still be in use
	if sendErr != nil {
		return sendErr
	}
	if waitErr != nil {
		return waitErr
	}
	if err := t.Ranks.Sum(t.totals[:]); err != nil {
		return err
	}
	return t.receiveGradients()
}

// sendGradients copies the gradients to the host, end to end, and hands them to the ranks in buckets.
func (t *training) sendGradients() error {
	if t.host == nil {
		for _, p := range t.trained {
			t.host = append(t.host, make([]float32, graph.Size(p.Shape))...)
		}
	}

	lo, hi := 0, 0 // the bucket that is being filled
	for _, p := range t.trained {
		if err := t.grads[p].download(t.host[hi:]); err != nil {
			return err
		}
		hi += graph.Size(p.Shape)
		if hi-lo >= bucketSize || hi == len(t.host) {
			if err := t.Ranks.SumGradients(slices.Clip(t.host[lo:hi])); err != nil {
				return err
			}
			lo = hi
		}
	}
	return nil
}

// receiveGradients copies the summed gradients back to the device.
func (t *training) receiveGradients() error {
	rest := t.host
	for _, p := range t.trained {
		size := graph.Size(p.Shape)
		if err := t.grads[p].upload(rest[:size]); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return nil
}
