package source

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// Pack writes every sample, after any that w has already, and matches their classes to those by name.
// Samples that come from shards keep their keys, and others are numbered.
func (s *Source) Pack(ctx context.Context, w *wds.Writer, seed uint64, shuffle bool) error {
	order, err := s.packOrder(seed, shuffle)
	if err != nil {
		return err
	}
	numbers, err := s.numbersAfter(w)
	if err != nil {
		return err
	}
	first, used := w.Len(), map[uint64]bool{}
	var out wds.Sample
	for sample, err := range s.samplesIn(ctx, order) {
		if err != nil {
			return err
		}
		out.Key, out.Fields = sample.Key, append(out.Fields[:0], sample.Fields...)
		if s.shards == nil || used[mix.Text(out.Key)] {
			out.Key = rowKey(w.Len())
		}
		if s.shards != nil {
			used[mix.Text(out.Key)] = true
		} else if !vision.IsImage(out.Fields[0].Data) {
			return fmt.Errorf("%s: %s.%s is not an image", s.Spec, sample.Key, out.Fields[0].Name)
		}
		if i := slices.IndexFunc(out.Fields, func(f wds.Field) bool { return f.Name == "cls" }); i >= 0 && numbers != nil {
			if class, err := (wds.Fields{Label: "cls"}).Class(sample); err == nil && class < len(numbers) {
				out.Fields[i].Data = []byte(strconv.Itoa(numbers[class]))
			}
		}
		if err := w.Write(&out); err != nil {
			return err
		}
		if done := w.Len() - first; s.options.Display.Due() {
			s.options.Display.Progress("packing", int64(done), int64(s.Len()), fmt.Sprintf("%d of %d samples", done, s.Len()))
		}
	}
	return nil
}

// How many shards a shuffle mixes: only so many fit in the cache, or stay open.
const remoteLanes, localLanes = 16, 128

func (s *Source) packOrder(seed uint64, shuffle bool) (data.Order, error) {
	order := data.Order{Edges: data.Edges(s.Examples), BatchSize: remoteLanes, Lanes: localLanes, Seed: seed, NoShuffle: !shuffle}
	switch count := len(order.Edges) - 1; {
	case !shuffle:
		order.BatchSize = 1
	case s.shards == nil || s.shards.Remote():
	case count > localLanes:
		order.BatchSize = localLanes
	default: // as a whole, so any that are compressed must stay unpacked together
		all := make([]int, count)
		for i := range all {
			all[i] = i
		}
		order.Edges = []int{0, s.Len()}
		return order, s.shards.Prefetch(all, nil)
	}
	return order, nil
}

// numbersAfter returns the number that each class gets in w, or nil if they stay as they are.
func (s *Source) numbersAfter(w *wds.Writer) ([]int, error) {
	if s.Labels == nil {
		return nil, nil
	}
	if w.Len() > 0 && w.Labels() == nil {
		var numbers []int
		for _, name := range s.Labels {
			number, err := strconv.Atoi(name)
			if err != nil || number < 0 {
				return nil, fmt.Errorf("the classes that are packed already have only numbers, so the class %q of %s cannot be matched to them", name, s.Spec)
			}
			numbers = append(numbers, number)
		}
		return numbers, nil
	}
	numbers, all, _ := match(s.Labels, w.Labels())
	w.SetLabels(all)
	return numbers, nil
}
