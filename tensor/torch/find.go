package torch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A kind is what the contents of an object make it.
type kind int

const (
	container    kind = iota // of no interest, but for what it may hold
	looseTensors             // a state dict, or perhaps metrics or random states
	stateDict
	wholeModule
	optimizerState
)

// A place is an object and the way to it.
type place struct {
	object *object
	parent *place
	key    any // in the parent
	depth  int

	usual, unusual, averaged bool // whether some key on the way is so
}

// findStateDict returns the model's state dict by the rule in the comment of [Read].
func findStateDict(root any) (*object, error) {
	top, ok := root.(*object)
	if !ok {
		top = new(object)
	}
	s := search{kinds: map[*object]kind{}, best: map[*object]*place{}}
	s.visit(place{object: top})
	for i := 0; i < len(s.queue); i++ { // breadth first, to meet an object at its least depth
		p := s.queue[i]
		for index, item := range p.object.items {
			s.enter(p, index, item)
		}
		for key, value := range p.object.entries() {
			s.enter(p, key, value)
		}
	}

	var names []string
	for o, p := range s.best {
		if s.kinds[o] == wholeModule {
			return nil, errors.New("it holds a whole pickled model, which only Python can load; " + saveStateDict)
		}
		if len(s.best) == 1 {
			return o, nil
		}
		if len(names) == maxListed {
			return nil, fmt.Errorf("it holds %d state dicts, and none is plainly the model's; %s", len(s.best), saveStateDict)
		}
		names = append(names, p.String())
	}
	if len(names) == 0 {
		return nil, errors.New("it holds no model's state dict; " + saveStateDict)
	}
	slices.Sort(names)
	return nil, fmt.Errorf("it holds several state dicts, and none is plainly the model's: %s; save one alone", strings.Join(names, ", "))
}

const maxListed = 32

// A search looks into each object once, however often the pickle refers to it.
type search struct {
	kinds map[*object]kind
	queue []*place
	best  map[*object]*place // the candidates that have the highest score so far
	score int
}

func (s *search) enter(parent *place, key, value any) {
	o, ok := value.(*object)
	if !ok || parent.depth == maxDepth || len(o.items)+len(o.pairs) == 0 && o.state == nil {
		return
	}
	p := *parent
	p.object, p.parent, p.key, p.depth = o, parent, key, parent.depth+1
	if name, ok := key.(string); ok {
		words := splitWords(name)
		if slices.ContainsFunc(words, isOptimizerWord) {
			return
		}
		usual := len(words) > 0 && !slices.ContainsFunc(words, func(w string) bool { return !isUsualWord(w) })
		p.usual = p.usual || usual
		p.unusual = p.unusual || !usual
		p.averaged = p.averaged || slices.ContainsFunc(words, isAverageWord)
	}
	s.visit(p)
}

func (s *search) visit(p place) {
	k, seen := s.kinds[p.object]
	if !seen {
		k = kindOf(p.object)
		s.kinds[p.object] = k
	}
	if k == optimizerState {
		return
	}
	if !seen {
		s.queue = append(s.queue, &p)
	}
	if k == container {
		return
	}
	score := p.score(k)
	if score > s.score {
		s.score, s.best = score, map[*object]*place{}
	}
	if score == s.score && s.best[p.object] == nil {
		s.best[p.object] = &p
	}
}

// score ranks a candidate. Each merit outweighs all that follow it.
func (p *place) score(k kind) (score int) {
	for _, merit := range [...]bool{k != looseTensors || p.usual, !p.averaged, p.usual && !p.unusual, p.usual, k != wholeModule} {
		if score *= 2; merit {
			score++
		}
	}
	return score
}

// String returns the subscripts that lead to p in Python.
func (p *place) String() string {
	if p.parent == nil {
		return "the top level"
	}
	var path string
	for ; p.parent != nil; p = p.parent {
		switch p.key.(type) {
		case string, int:
			path = fmt.Sprintf("[%#v]%s", p.key, path)
		default:
			path = "[?]" + path
		}
	}
	return path
}

func kindOf(o *object) kind {
	if isModule(o) {
		return wholeModule
	}
	k, named, tensors, others := looseTensors, true, 0, 0
	for key, value := range o.entries() {
		name, ok := key.(string)
		named = named && ok
		switch {
		case name == "param_groups" || name == "exp_avg" || name == "momentum_buffer":
			return optimizerState
		case isTensor(value):
			if tensors++; strings.HasSuffix(name, "weight") || strings.HasSuffix(name, "bias") {
				k = stateDict
			}
		case !strings.HasSuffix(name, "_extra_state"): // which a module may fill with anything
			others++
		}
	}
	if !named || tensors <= others {
		return container
	}
	return k
}

// isModule recognises an nn.Module of any class by its attributes. It looks only at the first few, where
// nn.Module puts its own, because any number of objects may share one state.
func isModule(o *object) bool {
	state, ok := o.state.(*object)
	return ok && slices.Contains(state.pairs[:min(len(state.pairs), 64)], any("_modules"))
}

// splitWords returns the words of a key such as "model_ema" or "modelEMA", in lower case.
func splitWords(key string) (words []string) {
	if len(key) > 64 { // no usual key is this long
		return nil
	}
	for word := range strings.FieldsFuncSeq(key, func(r rune) bool { return r == '_' || r == '-' || r == '.' || r == ' ' }) {
		start, lower := 0, false
		for i, r := range word {
			if lower && unicode.IsUpper(r) {
				words, start = append(words, strings.ToLower(word[start:i])), i
			}
			lower = unicode.IsLower(r)
		}
		words = append(words, strings.ToLower(word[start:]))
	}
	return words
}

// isUsualWord reports whether word belongs in a key such as "model", "state_dict" or "net_weights".
func isUsualWord(word string) bool {
	switch word {
	case "model", "module", "net", "network", "state", "dict", "statedict", "sd", "weights", "params":
		return true
	}
	return false
}

func isAverageWord(word string) bool {
	return word == "ema" || word == "swa" || word == "averaged" || word == "avg"
}

func isOptimizerWord(word string) bool {
	return word == "opt" || word == "optim" || strings.HasPrefix(word, "optimizer") || strings.HasPrefix(word, "optimiser")
}
