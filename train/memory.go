package train

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/nn"
)

// A need is memory that a run will take, and has not yet.
type need struct {
	what  string
	bytes int
}

// checkMemory refuses a run that would run out of memory later, as at its first validation or checkpoint.
func (t *Trainer) checkMemory() error {
	needs, err := t.needs()
	if err != nil {
		return err
	}
	slices.SortStableFunc(needs, func(a, b need) int { return cmp.Compare(b.bytes, a.bytes) })
	total, parts := 0, []string{}
	for _, n := range needs {
		total += n.bytes
		if n.bytes >= memory.Large {
			parts = append(parts, fmt.Sprintf("%.2f GB for %s", float64(n.bytes)/1e9, n.what))
		}
	}
	t.dropCopies()
	if err := memory.Check("training", total); err != nil {
		return fmt.Errorf("%w (%s): use a smaller batch, or freeze some layers", err, strings.Join(parts, ", "))
	}
	return nil
}

// needs lists what the run will hold at its peak, beside the weights.
func (t *Trainer) needs() ([]need, error) {
	c := &t.config
	rule, err := c.Optimizer.Rule(0)
	if err != nil {
		return nil, err
	}
	weights, trained := weightBytes(t.net), paramBytes(link.Trained(t.plan))
	needs := []need{
		{fmt.Sprintf("a step of %d rows", t.partRows), link.Pending(t.plan)},
		{"loading", loadedBatches * len(t.dropoutKeys) * 4 * graph.Size(t.net.Input())},
	}

	state, onCPU := trained, t.net.Device() == nil
	if rule.Adam {
		state += trained
	}
	if rule.Adam && onCPU {
		needs = append(needs, need{"AdamW's second moments", trained})
	}
	if t.partRows < len(t.dropoutKeys) && onCPU {
		needs = append(needs, need{"accumulated gradients", trained})
	}

	if t.validation != nil && onCPU && weights >= memory.Large { // a small model is not worth another compilation
		scorer, err := t.validation.scorer(&t.task, t.validation.Len(), c.Threads)
		if err != nil {
			return nil, err
		}
		scorer.close()
		needs = append(needs, need{"validation", scorer.bytes})
	}

	if c.Dir == "" {
		return append(needs, need{"checking the weights", weights}), nil
	}
	// A checkpoint is a copy of the weights and the state. A model that is saved is a copy, and its file.
	return append(needs, need{"saving", max(weights+state, 2*weightBytes(t.model.Net))}), nil
}

// loadedBatches is how many batches a loader holds.
const loadedBatches = 3

// dropCopies gives back the memory of any earlier copies of the weights, so that checkMemory need count only one.
func (t *Trainer) dropCopies() { memory.Collect(weightBytes(t.net)) }

func weightBytes(net *nn.Net) int { return paramBytes(link.Graph(net).Params) }

func paramBytes(params []*graph.Param) (bytes int) {
	for _, p := range params {
		bytes += 4 * graph.Size(p.Shape)
	}
	return bytes
}
