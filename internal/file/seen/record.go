package seen

import (
	"cmp"
	"slices"
)

// A Record is what a model has been shown of all folders.
type Record struct {
	entries []Entry // in order of content and class; those of one content have the same State

	// What an earlier version recorded, by the keys of paths and sizes, less what has been carried over.
	seenPaths, taintedPaths Set
}

// An Entry says what became of a file. Its Class is 0 if the model cannot be said to have seen it under any.
type Entry struct {
	File
	State
}

// A State is what all the copies of a file share.
type State struct {
	Validation bool // its side
	Tainted    bool // whether training may have used it
}

// Parse reads the three fields of a stored record.
func Parse(contents, seenPaths, taintedPaths string) (*Record, error) {
	var r Record
	var err error
	r.entries, err = parseEntries(contents)
	if err != nil {
		return nil, err
	}
	r.seenPaths, err = ParseSet(seenPaths)
	if err != nil {
		return nil, err
	}
	r.taintedPaths, err = ParseSet(taintedPaths)
	if err != nil {
		return nil, err
	}
	return &r, nil
}

// Text is the inverse of [Parse].
func (r *Record) Text() (contents, seenPaths, taintedPaths string) {
	return formatEntries(r.entries), r.seenPaths.String(), r.taintedPaths.String()
}

// Find returns the state of a file's content, if the record has it, and whether the model has seen it under its class.
func (r *Record) Find(f File) (s State, found, seen bool) {
	i, seen := slices.BinarySearchFunc(r.entries, f, func(e Entry, f File) int { return compare(e.File, f) })
	for _, e := range r.entries[max(i-1, 0):min(i+1, len(r.entries))] {
		if e.Content == f.Content {
			return e.State, true, seen
		}
	}
	return State{}, false, false
}

func compare(a, b File) int {
	return cmp.Or(cmp.Compare(a.Content, b.Content), cmp.Compare(a.Class, b.Class))
}

// Add records what a model has just been shown. It forgets the classes that those files had before, so that a label
// which is changed back is new again.
func (r *Record) Add(entries []Entry) {
	var shown Set
	for _, e := range entries {
		if e.Class != 0 {
			shown = append(shown, e.Content)
		}
	}
	slices.Sort(shown)
	for i, e := range r.entries {
		if shown.Has(e.Content) {
			r.entries[i].Class = 0
		}
	}
	r.merge(entries)
}

// merge adds entries. Where those of one content disagree, training wins.
func (r *Record) merge(entries []Entry) {
	all := slices.Concat(r.entries, entries)
	slices.SortFunc(all, func(a, b Entry) int { return compare(a.File, b.File) })
	r.entries = all[:0]
	for len(all) > 0 {
		state, n := State{Validation: true}, 0
		for ; n < len(all) && all[n].Content == all[0].Content; n++ {
			state.Validation = state.Validation && all[n].Validation
			state.Tainted = state.Tainted || all[n].Tainted
		}
		for i, e := range all[:n] {
			if i == n-1 || e.Class != 0 && e.Class != all[i+1].Class {
				r.entries = append(r.entries, Entry{e.File, state})
			}
		}
		all = all[n:]
	}
}

// HasPaths reports whether the record knows any file only by its path and size.
func (r *Record) HasPaths() bool { return len(r.seenPaths)+len(r.taintedPaths) > 0 }

// CarryOver makes the record know by content those files that it knew by path and size, with the sides that their paths
// gave them. It returns how many there were.
func (r *Record) CarryOver(links []Link) int {
	var entries []Entry
	var carried Set
	for _, link := range links {
		seen, tainted := r.seenPaths.Has(link.Key), r.taintedPaths.Has(link.Key)
		if !seen && !tainted {
			continue
		}
		e := Entry{link.File, State{Validation: link.Validation, Tainted: tainted || !link.Validation}}
		if !seen {
			e.Class = 0
		}
		entries = append(entries, e)
		carried = append(carried, link.Key)
	}
	slices.Sort(carried)
	r.seenPaths = slices.DeleteFunc(r.seenPaths, carried.Has)
	r.taintedPaths = slices.DeleteFunc(r.taintedPaths, carried.Has)
	r.merge(entries)
	return len(entries)
}

// Entries are stored as varints: a count of classes, the hash of each one's name, and then two numbers for each entry.
// Those are its content, less that of the one before, and its class's place in that list, above these bits.
const (
	validationBit = 1
	taintedBit    = 2
	stateBits     = 2
)

func formatEntries(entries []Entry) string {
	if len(entries) == 0 {
		return ""
	}
	var classes, numbers []uint64
	places := map[uint32]uint64{}
	var last uint64
	for _, e := range entries {
		place, ok := places[e.Class]
		if !ok {
			place = uint64(len(classes))
			places[e.Class] = place
			classes = append(classes, uint64(e.Class))
		}
		word := place << stateBits
		if e.Validation {
			word |= validationBit
		}
		if e.Tainted {
			word |= taintedBit
		}
		numbers = append(numbers, e.Content-last, word)
		last = e.Content
	}
	return encode(slices.Concat([]uint64{uint64(len(classes))}, classes, numbers))
}

func parseEntries(text string) ([]Entry, error) {
	numbers, err := decode(text)
	if err != nil || len(numbers) == 0 {
		return nil, err
	}
	count, numbers := numbers[0], numbers[1:]
	if count > uint64(len(numbers)) || len(numbers[count:])%2 != 0 {
		return nil, errDamaged
	}
	classes, numbers := numbers[:count], numbers[count:]

	entries := make([]Entry, 0, len(numbers)/2)
	var content uint64
	for pair := range slices.Chunk(numbers, 2) {
		difference, word := pair[0], pair[1]
		if content+difference < content || word>>stateBits >= count {
			return nil, errDamaged
		}
		content += difference
		state := State{Validation: word&validationBit != 0, Tainted: word&taintedBit != 0}
		entries = append(entries, Entry{File{content, uint32(classes[word>>stateBits])}, state})
	}
	return entries, nil
}
