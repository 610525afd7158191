package models

// A training framework's checkpoint holds more than the network: a loss's weights, metrics, averages, other networks.

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
)

// A checkpoint is a state dict, parted into a network and what lies beside it.
type checkpoint struct {
	network stateDict // under the names that the bare network gives them
	beside  stateDict
	chosen  bool // the user said which part is the network
}

// fromCheckpoint edits a state dict, and makes a model of it, or else of the network that lies within it.
func (c *OpenConfig) fromCheckpoint(weights stateDict) (*Model, *checkpoint, error) {
	before := maps.Clone(weights)
	if err := c.edit(weights); err != nil {
		return nil, nil, err
	}
	f := &checkpoint{network: weights, beside: stateDict{}}
	m, err := FromWeights(c.Architecture, weights)
	if err == nil {
		return m, f, nil
	}

	switch prefixes := networkPrefixes(weights); {
	case recognise(weights) != nil:
		if recognise(before) != nil || networkPrefixes(before) == nil {
			return nil, nil, err
		}
		f.chosen = true // the edit took off a prefix, so the names that it left were outside the network
		f.putAside(func(name string) bool { return has(before, name) })
		f.takeBackHead()
		f.dropProjection()
	case len(prefixes) == 1:
		f.putAside(func(name string) bool { return !strings.HasPrefix(name, prefixes[0]) })
		f.network = under(f.network, prefixes[0])
		f.takeBackHead()
	case len(prefixes) > 1:
		return nil, nil, fmt.Errorf("it holds several networks: choose one with --rename %s=, "+
			"which gaggle models import, train and tune take", strings.Join(prefixes, "= or --rename "))
	default:
		return nil, nil, err
	}
	m, err = FromWeights(c.Architecture, f.network)
	return m, f, err
}

func (f *checkpoint) putAside(wanted func(name string) bool) {
	for name, t := range f.network {
		if wanted(name) {
			f.beside[name] = t
			delete(f.network, name)
		}
	}
}

// takeBackHead gives a network that lacks its last layer one that lies beside it, as fc may beside backbone.
func (f *checkpoint) takeBackHead() {
	head := f.head() + "."
	if len(under(f.network, head)) > 0 {
		return
	}
	for name, t := range f.beside {
		if strings.HasPrefix(name, head) {
			f.network[name] = t
			delete(f.beside, name)
		}
	}
}

// dropProjection puts aside the several linear layers that self-supervised training has in the last layer's place.
func (f *checkpoint) dropProjection() {
	head := f.head() + "."
	layers := 0
	for _, t := range under(f.network, head) {
		if len(t.Shape()) == 2 {
			layers++
		}
	}
	if layers > 1 && !has(f.network, head+"weight") {
		f.putAside(func(name string) bool { return strings.HasPrefix(name, head) })
	}
}

// head returns the name of the network's last layer, or "" if its architecture is not known.
func (f *checkpoint) head() string {
	likely := recognise(f.network)
	if likely == nil {
		return ""
	}
	return families[likely[0].Name].head
}

// report says what was left out of a model. A layer that may have followed its scores is an error, since the model
// would then give other answers than the one that was trained.
func (f *checkpoint) report(m *Model, c *OpenConfig) error {
	if len(f.beside) == 0 {
		return nil
	}
	text := fmt.Sprintf("Left out, as no part of the %s: %s.", m.Architecture.Name, classes.List(outline(f.beside)))
	if m.Architecture.Backbone {
		text += " It has no last layer, so it gives embeddings until it is trained."
	}
	switch next := f.layerReading(m.Net.Output()[0]); {
	case next == "" || f.chosen:
	case m.Architecture.Backbone:
		text += fmt.Sprintf(" If %s is that layer, --rename %[1]s=%s keeps it.", next, f.head())
	default:
		return fmt.Errorf("%s lies beside the %s and may read its outputs: to leave it out, take the network's prefix "+
			"off with --rename PREFIX=; to run both, %s", next, m.Architecture.Name, exportAny)
	}
	c.noticef("%s", text)
	return nil
}

// layerReading returns a linear layer beside the network that takes so many features, or "".
func (f *checkpoint) layerReading(features int) string {
	for _, name := range slices.Sorted(maps.Keys(f.beside)) {
		layer, isWeight := strings.CutSuffix(name, ".weight")
		if shape := f.beside[name].Shape(); isWeight && len(shape) == 2 && shape[1] == features && !isAverage(name) {
			return layer
		}
	}
	return ""
}

// outline returns the names of some weights in order, with those that share a first level as one, such as "ema.*".
func outline(weights stateDict) (names []string) {
	levels := map[string][]string{}
	for name := range weights {
		first, _, _ := strings.Cut(name, ".")
		levels[first] = append(levels[first], name)
	}
	for _, first := range slices.Sorted(maps.Keys(levels)) {
		if len(levels[first]) == 1 {
			names = append(names, levels[first][0])
		} else {
			names = append(names, first+".*")
		}
	}
	return names
}

// isAverage reports whether a name has a word that marks a running average of the weights.
var isAverage = regexp.MustCompile(`(?i)(^|[._]|model)(ema|swa|avg|averaged?)([._]|model)`).MatchString

// networkPrefixes returns the starts of names, such as "model.", under which lie built-in networks, in order.
// Running averages count only if there is nothing else.
func networkPrefixes(weights stateDict) (prefixes []string) {
	const leastWeights = 4 // fewer than any family has
	counts := map[string]int{}
	for name := range weights {
		for i := range len(name) {
			if name[i] == '.' {
				counts[name[:i+1]]++
			}
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(counts)) {
		within := len(prefixes) > 0 && strings.HasPrefix(prefix, prefixes[len(prefixes)-1])
		if counts[prefix] >= leastWeights && !within && recognise(under(weights, prefix)) != nil {
			prefixes = append(prefixes, prefix)
		}
	}
	if plain := slices.DeleteFunc(slices.Clone(prefixes), isAverage); len(plain) > 0 {
		return plain
	}
	return prefixes
}

// under returns the weights whose names have a prefix, without it.
func under(weights stateDict, prefix string) stateDict {
	part := stateDict{}
	for name, t := range weights {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			part[rest] = t
		}
	}
	return part
}
