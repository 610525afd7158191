package wds

import (
	"slices"
	"strings"
)

// A role is the image or the label. To lack it is a problem only if other samples have it, or the user named its field.
type role struct {
	what  string            // "image" or "label"
	field string            // the name that the user gave, if any
	index func([]Field) int // finds it among a sample's fields
	seen  bool              // some sample has it, in any shard so far

	// deferred has a problem for each shard in which no sample has it. Whether those count is known only at the end.
	deferred []Problem
}

// A sampleSummary is what is kept of a sample, to compare it with the others in its shard.
type sampleSummary struct {
	key     string
	members []string // the names of its files
	layout  *layout
}

// A layout is a list of fields, without content, and how many samples have just those.
type layout struct {
	fields  []Field
	samples int
}

// layoutOf returns the layout that a sample shares with the others of the same fields.
func (k *checker) layoutOf(s *Sample) *layout {
	id := strings.Join(fieldNames(s.Fields), "/")
	l := k.layouts[id]
	if l == nil {
		l = new(layout)
		for _, f := range s.Fields {
			l.fields = append(l.fields, Field{Name: f.Name})
		}
		k.layouts[id] = l
	}
	return l
}

// checkRoles reports the samples of the current shard that lack an image or a label.
func (k *checker) checkRoles() {
	for _, r := range k.roles {
		has := func(s sampleSummary) bool { return r.index(s.layout.fields) >= 0 }
		if !slices.ContainsFunc(k.samples, has) {
			text := "in every sample, " + describeMissing(r.what, r.field, k.samples[0].layout.fields)
			r.deferred = append(r.deferred, Problem{Shard: k.shard, Text: text})
			continue
		}
		r.seen = true
		for _, s := range k.samples {
			if !has(s) {
				k.problem(s.members[0], "%s", describeMissing(r.what, r.field, s.layout.fields))
			}
		}
	}
}

// checkUnusualFields reports the samples of the current shard that lack a field that most have, and those with a rare
// field that looks like the result of a stray dot in a file's name.
func (k *checker) checkUnusualFields() {
	total := len(k.samples)
	counts := map[string]int{} // of the samples that have each kind of field
	for _, l := range k.layouts {
		for _, kind := range l.kinds() {
			counts[kind] += l.samples
		}
	}
	inMost := func(kind string) bool { return 2*counts[kind] > total }

	var usual []string // without the image and the label, which checkRoles covers
	for kind := range counts {
		if inMost(kind) && !k.fields.canBeImage(kind) && !k.fields.canBeLabel(kind) {
			usual = append(usual, kind)
		}
	}
	slices.Sort(usual)

	for _, s := range k.samples {
		for i, f := range s.layout.fields {
			kind := fieldKind(f.Name)
			hasDot := strings.Contains(strings.TrimSuffix(f.Name, ".gz"), ".")
			if hasDot && !inMost(kind) {
				k.problem(s.members[i],
					"names split at the first dot, so its key is %s and its field is %s, which only %d of %d samples have",
					s.key, f.Name, counts[kind], total)
			}
		}
		for _, kind := range usual {
			if !slices.Contains(s.layout.kinds(), kind) {
				k.problem(s.members[0], "its sample lacks the field %s, which %d of %d samples have", kind, counts[kind], total)
			}
		}
	}
}

// kinds returns the fieldKind of each field, without repeats.
func (l *layout) kinds() []string {
	kinds := fieldNames(l.fields)
	for i, name := range kinds {
		kinds[i] = fieldKind(name)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// fieldKind returns a field's name with any image format replaced by "image", so that "seg.png" and "seg.jpg" count as
// one field.
func fieldKind(name string) string {
	if !hasImageExtension(name) {
		return name
	}
	name = strings.TrimSuffix(name, ".gz")
	return name[:strings.LastIndexByte(name, '.')+1] + "image"
}
