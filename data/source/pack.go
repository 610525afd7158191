package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// PackConfig gives the order in which samples are packed. The zero value shuffles them.
type PackConfig struct {
	Seed      uint64
	NoShuffle bool // keep the dataset's own order
}

// Pack writes every sample to w, after any that it has already, and matches their classes to those by name.
// Samples that come from shards keep their keys unless those repeat, and others are numbered.
func (d *Dataset) Pack(ctx context.Context, w *wds.Writer, c PackConfig) error {
	order, err := d.packOrder(c)
	if err != nil {
		return err
	}
	numbers, err := d.classNumbersIn(w)
	if err != nil {
		return err
	}
	if d.shards != nil && strings.Contains(d.config.Fields.Label, ":") { // each sample's JSON names its class
		numbers = nil
	}
	before := w.Len()
	usedKeys := map[uint64]bool{} // hashed, to save memory
	var out wds.Sample
	for sample, err := range d.samplesIn(ctx, order) {
		if err != nil {
			return err
		}
		if d.shards == nil && !vision.IsImage(sample.Fields[0].Data) {
			return fmt.Errorf("%s: %s.%s is not an image", d, sample.Key, sample.Fields[0].Name)
		}
		out.Key = sample.Key
		if d.shards == nil || usedKeys[mix.Text(out.Key)] {
			out.Key = rowKey(w.Len())
		}
		if d.shards != nil {
			usedKeys[mix.Text(out.Key)] = true
		}
		out.Fields = append(out.Fields[:0], sample.Fields...)
		renumber(&out, numbers)
		if err := w.Write(&out); err != nil {
			return err
		}
		d.config.progress(Progress{Task: "packing", Done: int64(w.Len() - before), Total: int64(d.Len())})
	}
	return nil
}

// renumber replaces a sample's class c with numbers[c], if there is one.
func renumber(sample *wds.Sample, numbers []int) {
	i := slices.IndexFunc(sample.Fields, func(f wds.Field) bool { return f.Name == classField })
	if i < 0 || numbers == nil {
		return
	}
	class, err := wds.Fields{Label: classField}.Class(sample)
	if err == nil && class < len(numbers) {
		sample.Fields[i].Data = []byte(strconv.Itoa(numbers[class]))
	}
}

// A shuffle mixes only so many shards at once, since remote ones must fit in the cache, and local ones stay open.
const (
	remoteLanes = 16
	localLanes  = 128
)

// packOrder returns an order whose batch size is the number of shards that are read at once.
func (d *Dataset) packOrder(c PackConfig) (data.Order, error) {
	order := data.Order{Edges: d.Edges(), BatchSize: remoteLanes, Lanes: localLanes, Seed: c.Seed, NoShuffle: c.NoShuffle}
	shards := len(order.Edges) - 1
	switch {
	case c.NoShuffle:
		order.BatchSize = 1
		return order, nil
	case d.shards == nil || d.shards.Remote():
		return order, nil
	case shards > localLanes:
		order.BatchSize = localLanes
		return order, nil
	}
	// A few local shards are shuffled as a whole, so any that are compressed must stay unpacked together.
	order.Edges = []int{0, d.Len()}
	return order, d.Prefetch(slices.Collect(leading(shards)), nil)
}

// classNumbersIn returns the number that each class gets in w, or nil if they stay as they are.
// It adds the names that are new to w's.
func (d *Dataset) classNumbersIn(w *wds.Writer) ([]int, error) {
	if d.labels == nil {
		return nil, nil
	}
	if w.Len() == 0 || w.Labels() != nil {
		match := classes.Find(d.labels, w.Labels())
		if err := match.Err(); err != nil {
			return nil, fmt.Errorf("%s does not match the classes that are packed already: %w", d, err)
		}
		w.SetLabels(match.All)
		return match.Numbers, nil
	}
	var numbers []int
	for _, name := range d.labels {
		number, err := strconv.Atoi(name)
		if err != nil || number < 0 {
			return nil, fmt.Errorf("the classes that are packed already have only numbers, "+
				"so the class %q of %s cannot be matched to them", name, d)
		}
		numbers = append(numbers, number)
	}
	return numbers, nil
}
