package torch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// An objectKind is what an object's contents show it to be. A looseTensors, a stateDict and a wholeModule are
// candidates for the model's weights.
type objectKind int

const (
	container      objectKind = iota // none of the others, though it may hold them
	looseTensors                     // a dict of tensors with no weight or bias: perhaps metrics or random states
	stateDict                        // a dict of tensors, with a weight or a bias
	wholeModule                      // a pickled nn.Module, which is looked for only to explain the refusal
	optimizerState                   // never searched
)

// A node is an object, and the path of keys and indexes by which the search reached it from the root.
type node struct {
	object *object
	parent *node // nil at the root
	key    any   // or index, in the parent
	depth  int

	// Each of these says whether some string key on the path is of that sort.
	usualKey   bool // such as "model" or "state_dict"
	unusualKey bool // any other
	averageKey bool // such as "model_ema"
}

// findStateDict returns the model's state dict by the rule in the comment of [Read].
func findStateDict(root any) (*object, error) {
	s := search{kinds: map[*object]objectKind{}, best: map[*object]*node{}}
	if o, ok := root.(*object); ok {
		s.visit(node{object: o})
	}
	for i := 0; i < len(s.queue); i++ { // the queue grows meanwhile
		n := s.queue[i]
		for index, item := range n.object.items {
			s.visitChild(n, index, item)
		}
		for key, value := range n.object.entries() {
			s.visitChild(n, key, value)
		}
	}
	return s.result()
}

// A search scores every candidate that can be reached from a pickle's root.
//
// It looks into each object once, however often the pickle refers to it, and goes breadth first, so that this happens
// at the object's least depth. But it scores a candidate at every reference, since each has another path.
type search struct {
	kinds     map[*object]objectKind // of the objects seen so far
	queue     []*node                // the objects to look into
	best      map[*object]*node      // the candidates that have bestScore
	bestScore int
}

// visitChild visits the value that parent holds under a key, unless it cannot be or hold the model's weights.
func (s *search) visitChild(parent *node, key, value any) {
	o, ok := value.(*object)
	if !ok || parent.depth == maxDepth || o.isEmpty() {
		return
	}
	n := *parent // to inherit what is known of the path's keys
	n.object = o
	n.parent = parent
	n.key = key
	n.depth++

	if name, ok := key.(string); ok {
		words := splitWords(name)
		if slices.ContainsFunc(words, isOptimizerWord) {
			return
		}
		if areUsualWords(words) {
			n.usualKey = true
		} else {
			n.unusualKey = true
		}
		if slices.ContainsFunc(words, isAverageWord) {
			n.averageKey = true
		}
	}
	s.visit(n)
}

// visit queues a node's object if it is new, and scores it if it is a candidate.
func (s *search) visit(n node) {
	kind, seen := s.kinds[n.object]
	if !seen {
		kind = kindOf(n.object)
		s.kinds[n.object] = kind
	}
	if kind == optimizerState {
		return
	}
	if !seen {
		s.queue = append(s.queue, &n)
	}
	if kind == container {
		return
	}

	score := n.score(kind)
	if score > s.bestScore {
		s.bestScore = score
		s.best = map[*object]*node{}
	}
	if score == s.bestScore && s.best[n.object] == nil {
		s.best[n.object] = &n
	}
}

// result returns the one best candidate, or an error that says what was found instead.
func (s *search) result() (*object, error) {
	const maxListed = 32
	best := slices.Collect(maps.Values(s.best))
	switch {
	case len(best) == 0:
		return nil, errors.New("it holds no model's state dict; " + adviceSaveStateDict)
	case s.kinds[best[0].object] == wholeModule: // then so are the others, since that is part of the score
		return nil, errors.New("it holds a whole pickled model, which only Python can load; " + adviceSaveStateDict)
	case len(best) == 1:
		return best[0].object, nil
	case len(best) > maxListed:
		return nil, fmt.Errorf("it holds %d state dicts, and none is plainly the model's; %s",
			len(best), adviceSaveStateDict)
	}

	var paths []string
	for _, n := range best {
		paths = append(paths, n.path())
	}
	slices.Sort(paths)
	return nil, fmt.Errorf("it holds several state dicts, and none is plainly the model's: %s; save one alone",
		strings.Join(paths, ", "))
}

// score ranks a candidate: higher is better. Each criterion is one bit, so it outweighs all that follow it.
func (n *node) score(kind objectKind) int {
	criteria := [...]bool{
		kind != looseTensors || n.usualKey,
		!n.averageKey,
		n.usualKey && !n.unusualKey,
		n.usualKey,
		kind != wholeModule,
	}
	score := 0
	for _, met := range criteria {
		score <<= 1
		if met {
			score |= 1
		}
	}
	return score
}

// path returns the subscripts that lead to n in Python, such as ["models"][0].
func (n *node) path() string {
	if n.parent == nil {
		return "the top level"
	}
	var path string
	for ; n.parent != nil; n = n.parent {
		switch n.key.(type) {
		case string, int:
			path = fmt.Sprintf("[%#v]%s", n.key, path)
		default:
			path = "[?]" + path
		}
	}
	return path
}

// kindOf classifies an object by its own entries, without looking inside them.
func kindOf(o *object) objectKind {
	if isModule(o) {
		return wholeModule
	}
	var tensors, others int
	allKeysAreStrings := true
	hasWeightOrBias := false
	for key, value := range o.entries() {
		name, ok := key.(string)
		if !ok {
			allKeysAreStrings = false
		}
		switch {
		case name == "param_groups" || name == "exp_avg" || name == "momentum_buffer":
			return optimizerState
		case isTensor(value):
			tensors++
			if strings.HasSuffix(name, "weight") || strings.HasSuffix(name, "bias") {
				hasWeightOrBias = true
			}
		case strings.HasSuffix(name, "_extra_state"):
			// A module may put anything there, so it does not count against a state dict.
		default:
			others++
		}
	}

	switch {
	case !allKeysAreStrings || tensors <= others:
		return container
	case hasWeightOrBias:
		return stateDict
	default:
		return looseTensors
	}
}

// isModule recognises an nn.Module of any class by its attribute _modules. It looks only at the first attributes,
// where nn.Module puts its own: any number of objects may share one large state, and reading all of it for each
// would take quadratic time.
func isModule(o *object) bool {
	const maxAttributes = 32
	state, ok := o.state.(*object)
	if !ok {
		return false
	}
	first := state.pairs[:min(len(state.pairs), 2*maxAttributes)]
	return slices.Contains(first, any("_modules"))
}

// splitWords returns the words of a key such as "model_ema" or "modelEMA", in lower case. A key that is too long to
// be a usual one has none.
func splitWords(key string) []string {
	const maxKeyLength = 64
	if len(key) > maxKeyLength {
		return nil
	}
	isSeparator := func(r rune) bool { return r == '_' || r == '-' || r == '.' || r == ' ' }

	var words []string
	for field := range strings.FieldsFuncSeq(key, isSeparator) {
		start := 0
		afterLower := false
		for i, r := range field {
			if afterLower && unicode.IsUpper(r) {
				words = append(words, strings.ToLower(field[start:i]))
				start = i
			}
			afterLower = unicode.IsLower(r)
		}
		words = append(words, strings.ToLower(field[start:]))
	}
	return words
}

// areUsualWords reports whether words make a usual key for a model's weights, such as "model", "state_dict" or
// "net_weights".
func areUsualWords(words []string) bool {
	for _, word := range words {
		switch word {
		case "model", "module", "net", "network", "state", "dict", "statedict", "sd", "weights", "params":
		default:
			return false
		}
	}
	return len(words) > 0
}

// isAverageWord reports whether a word marks a running average of the weights.
func isAverageWord(word string) bool {
	return word == "ema" || word == "swa" || word == "averaged" || word == "avg"
}

// isOptimizerWord reports whether a word marks an optimizer's state.
func isOptimizerWord(word string) bool {
	return word == "opt" || word == "optim" ||
		strings.HasPrefix(word, "optimizer") || strings.HasPrefix(word, "optimiser")
}
