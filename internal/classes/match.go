package classes

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Match says where each of some labels stands among the names that are known already.
type Match struct {
	All       []string // the known names, and then the labels that are not among them
	Numbers   []int    // the index in All of each label
	Found     int      // how many labels were known
	Ambiguous []string // those of them that may be any of several classes, so that their numbers are guesses

	byNumber bool // some label was found only by the number that it spells
}

// Err returns an error if a label is ambiguous.
func (m Match) Err() error {
	if m.Ambiguous == nil {
		return nil
	}
	return fmt.Errorf("a class's name is ambiguous, since several classes have it: %s; give each a name of its own",
		List(m.Ambiguous))
}

// Find looks each label up among the known names. It takes the first of these that there is: the same name, another
// spelling of it, the same number with other leading zeros, and the class whose number it spells.
//
// A name that repeats, as crane does in ImageNet, matches in order if it repeats as often in both lists.
func Find(labels, known []string) Match {
	f := finder{labels: labels, known: known, taken: make([]bool, len(known))}
	f.Numbers = slices.Repeat([]int{unmatched}, len(labels))
	f.pair(Text, Text)
	f.pair(Canonical, Canonical)
	f.pair(lossy, Text)
	f.pair(Text, lossy)
	byName := f.Found
	f.pair(unpadded, unpadded)
	f.pairByNumber()
	f.byNumber = f.Found > byName
	f.pairWithNot()

	f.All = slices.Clone(known)
	for class, name := range labels {
		if f.Numbers[class] == unmatched {
			f.Numbers[class] = len(f.All)
			f.All = append(f.All, name)
		}
	}
	return f.Match
}

const unmatched = -1

// A finder is a Match in the making.
type finder struct {
	Match
	labels, known []string
	taken         []bool // whether each known name has a label
}

func (f *finder) set(label, class int) {
	f.Numbers[label] = class
	f.taken[class] = true
	f.Found++
}

// pair matches the labels and the known names that are left, where they have the same key.
func (f *finder) pair(labelKey, knownKey func(string) string) {
	wanted, free := map[string][]int{}, map[string][]int{}
	var keys []string // in the labels' order
	for label, name := range f.labels {
		if f.Numbers[label] != unmatched {
			continue
		}
		key := labelKey(name)
		if wanted[key] == nil {
			keys = append(keys, key)
		}
		wanted[key] = append(wanted[key], label)
	}
	if keys == nil {
		return
	}
	for class, name := range f.known {
		if !f.taken[class] {
			key := knownKey(name)
			free[key] = append(free[key], class)
		}
	}
	for _, key := range keys {
		if free[key] != nil {
			f.assign(wanted[key], free[key])
		}
	}
}

// assign gives some labels the classes that have their key.
func (f *finder) assign(labels, classes []int) {
	name := f.labels[labels[0]]
	differ := slices.ContainsFunc(labels, func(label int) bool { return f.labels[label] != name })
	switch surplus := len(classes) - len(labels); {
	case surplus == 0, len(classes) == 1 && !differ:
	case surplus > 0 && f.wasAppendedAgain(classes[0]):
		classes = classes[surplus:]
	default:
		f.Ambiguous = append(f.Ambiguous, name)
	}
	for i, label := range labels {
		f.set(label, classes[min(i, len(classes)-1)])
	}
}

// wasAppendedAgain reports whether a class repeats because an earlier version of Gaggle lost bytes of its name, and so
// took it for a new one each night. The last is then the one in use. Labels that lack a known name cannot show that.
func (f *finder) wasAppendedAgain(class int) bool {
	if !isLossy(f.known[class]) {
		return false
	}
	stored := map[string]bool{}
	for _, name := range f.labels {
		stored[lossy(name)] = true
	}
	return !slices.ContainsFunc(f.known, func(name string) bool { return !stored[lossy(name)] })
}

func isLossy(name string) bool { return strings.ContainsRune(name, utf8.RuneError) }

// pairWithNot gives the other of two labels to the class that [OfLogit] named, once one has matched the lone name.
func (f *finder) pairWithNot() {
	other := slices.Index(f.Numbers, unmatched)
	if len(f.labels) == 2 && other >= 0 && isOfLogit(f.known) && f.taken[1] {
		f.set(other, 0)
	}
}

func isOfLogit(names []string) bool {
	return len(names) == 2 && slices.Equal(names, OfLogit(names[1:]))
}

// pairByNumber matches labels that are all numerals to the classes of those numbers, where these are named in words.
// Numbers beyond the classes, as from 1 to n, may be of another scheme, and so pass only if every word gets a label.
func (f *finder) pairByNumber() {
	labelOf := map[int]int{} // by its number
	for label, name := range f.labels {
		number := numeral(name)
		if _, repeats := labelOf[number]; number < 0 || repeats {
			return
		}
		if f.Numbers[label] == unmatched {
			labelOf[number] = label
		}
	}

	var pairs []int
	everyWord, displaced := true, false
	for class, name := range f.known {
		_, wanted := labelOf[class]
		switch number := numeral(name); {
		case number >= 0:
			displaced = displaced || number != class
		case displaced: // as in 5, 7, other: there numerals are names
			return
		case wanted:
			pairs = append(pairs, class)
		default:
			everyWord = false
		}
	}
	if everyWord || len(pairs) == len(labelOf) {
		for _, class := range pairs {
			f.set(labelOf[class], class)
		}
	}
}
