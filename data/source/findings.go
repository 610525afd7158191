package source

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gaggle-ml/gaggle/data/internal/survey"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// Findings are what [Check] learns of a dataset. Duplicates and warnings do not stop training, as problems would.
type Findings struct {
	Splits     []SplitCount // first the one that [Open] reads; data without splits has one with no name
	Duplicates []Duplicate
	Warnings   []string
}

// A SplitCount says what a split holds.
type SplitCount struct {
	Name              string
	Samples, Problems int
	Classes           map[string]int // the samples of each, by its name or else its number
}

// A Duplicate is a picture whose pixels are those of an earlier one, in another class or another split.
type Duplicate struct{ First, Again Place }

// A Place says where a picture is.
type Place struct{ File, Class, Split string }

// A tally gathers the findings, a picture at a time. It keeps a hash and a place for each distinct one.
type tally struct {
	found  Findings
	places map[uint64]Place
	depths map[int]depth // by the bits that files of 16 use
}

// A depth counts the files that use so many bits.
type depth struct {
	files   int
	example string
}

func newTally() *tally { return &tally{places: map[uint64]Place{}, depths: map[int]depth{}} }

// begin starts on a split. Its classes are counted even if they have no samples.
func (t *tally) begin(split string, labels []string) {
	counts := map[string]int{}
	for _, label := range labels {
		counts[classes.Canonical(label)] = 0
	}
	t.found.Splits = append(t.found.Splits, SplitCount{Name: split, Classes: counts})
}

func (t *tally) current() *SplitCount { return &t.found.Splits[len(t.found.Splits)-1] }

func (t *tally) warnf(format string, args ...any) {
	t.found.Warnings = append(t.found.Warnings, fmt.Sprintf(format, args...))
}

func (t *tally) add(p survey.Picture) {
	place := Place{File: p.File, Class: classes.Canonical(p.Class), Split: t.current().Name}
	if place.Class != "" {
		t.current().Classes[place.Class]++
	}
	if p.Bits != 0 {
		d := t.depths[p.Bits]
		if d.files == 0 {
			d.example = p.File
		}
		d.files++
		t.depths[p.Bits] = d
	}

	switch first, seen := t.places[p.Hash]; {
	case p.Hash == 0:
	case !seen:
		t.places[p.Hash] = place
	case first.Class != place.Class || first.Split != place.Split:
		t.found.Duplicates = append(t.found.Duplicates, Duplicate{first, place})
	}
}

// findings ends the tally.
func (t *tally) findings() *Findings {
	// Beside files that use their range, one that stays within a quarter of it is merely dark.
	limit := 14
	if t.depths[16].files > 0 {
		limit = 12
	}
	all, narrow, most := 0, 0, 0
	for _, bits := range slices.Sorted(maps.Keys(t.depths)) {
		all += t.depths[bits].files
		if bits <= limit {
			narrow, most = all, bits
		}
	}
	if narrow > 0 {
		t.warnf("16-bit files that use only %d bits are read far too dark (%d of %d, such as %s): "+
			"scale them to the full range", most, narrow, all, t.depths[most].example)
	}
	return &t.found
}
