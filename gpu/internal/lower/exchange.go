package lower

import (
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// bucketSize is the least number of gradients, 4 MiB, that the ranks sum while the rest leave the device.
const bucketSize = 1 << 20

// An exchange gathers gradients over the parts of a step, and over the ranks.
type exchange struct {
	holding bool    // whether the gradients are those of this step's earlier parts
	held    arrays  // where they wait for the current part's
	adding  program // made on first use
	host    []float32
}

// accumulate runs a pass, and adds to its gradients any that are being held.
func (t *training) accumulate(pass func() error) (err error) {
	if !t.holding {
		t.grads.free() // to make room
		return pass()
	}
	if t.adding == nil {
		t.adding, err = t.build(func(b *builder) {
			for _, p := range t.trained {
				b.write(t.grads[p], b.read(t.grads[p]).add(b.read(t.held[p])))
			}
		})
		if err != nil {
			return err
		}
	}
	for _, p := range t.trained {
		t.held[p].set(t.grads[p].take())
	}
	defer t.held.free()
	if err := pass(); err != nil {
		return err
	}
	return t.adding.run()
}

// sendGradients copies the gradients to the host, end to end, and hands them to the ranks.
func (t *training) sendGradients() error {
	if t.host == nil {
		for _, p := range t.trained {
			t.host = append(t.host, make([]float32, graph.Size(p.Shape))...)
		}
	}
	lo, hi := 0, 0
	for _, p := range t.trained {
		if err := t.grads[p].download(t.host[hi:]); err != nil {
			return err
		}
		if hi += graph.Size(p.Shape); hi-lo >= bucketSize || hi == len(t.host) {
			if err := t.Ranks.SumGradients(slices.Clip(t.host[lo:hi])); err != nil {
				return err
			}
			lo = hi
		}
	}
	return nil
}

// takeGradients copies their sums back.
func (t *training) takeGradients() error {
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
