package wds

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/vision"
)

// A Problem is something wrong in a shard.
type Problem struct {
	Shard  string
	Member string // a file's name in it; empty if the problem is the whole shard's
	Text   string
}

// Check reads and decodes all that spec names, as for [Open], and reports every problem. It returns the number of
// samples read. It fails only if it cannot list the shards, or ctx ends. Remote shards are not cached.
func Check(ctx context.Context, spec string, c Config, f Fields, report func(Problem)) (samples int, err error) {
	cat, err := (&resolver{allowPipe: c.AllowPipe}).resolve(ctx, spec)
	if err != nil {
		return 0, err
	}
	cat.forget(f)
	k := &checker{fields: f, classes: cat.classes, report: report}
	k.roles = [...]role{{what: "image", name: f.Image, find: f.image}, {what: "label", name: f.Label, find: f.label}}
	for i := range cat.shards {
		k.checkShard(ctx, &cat.shards[i], c.serial())
		if samples += len(k.samples); ctx.Err() != nil {
			return samples, context.Cause(ctx)
		}
	}
	for _, r := range k.roles {
		if r.seen || r.name != "" {
			for _, p := range r.absent {
				report(p)
			}
		}
	}
	return samples, nil
}

type checker struct {
	fields  Fields
	classes int
	report  func(Problem)
	roles   [2]role
	image   vision.Image

	// The current shard.
	shard   string
	samples []outline
	keys    map[string]bool
	layouts map[string]*layout
}

// A role is the image or the label. To lack it is a problem only if other samples have it, or the user named it.
type role struct {
	what, name string
	find       func([]Field) int
	seen       bool
	absent     []Problem // of the shards in which no sample has it
}

// An outline is what is kept of a sample, to compare it with the others in its shard.
type outline struct {
	key    string
	names  []string
	layout *layout
}

// A layout is a list of fields, without content, and how many samples have it.
type layout struct {
	fields []Field
	count  int
}

func (k *checker) problem(member, format string, args ...any) {
	k.report(Problem{k.shard, member, fmt.Sprintf(format, args...)})
}

func (k *checker) checkShard(ctx context.Context, s *shard, c Config) {
	k.shard, k.samples, k.keys, k.layouts = s.name, k.samples[:0], map[string]bool{}, map[string]*layout{}
	var found tally
	st, err := s.stream(ctx, c, s.md5 != "")
	if err == nil {
		defer st.src.Close()
		found, err = st.walk(io.Discard, survey{
			wants: func(string) bool { return true },
			link:  func(name string) { k.problem(name, "it is a link, which readers skip") },
			visit: k.checkSample,
		}.walk)
	}
	if ctx.Err() != nil {
		return
	}
	k.compareSamples()
	if err != nil {
		k.problem("", "%v", err)
		if found = (tally{samples: unknown, size: unknown}); st != nil {
			found.size = st.src.size
		}
	} else if found.samples == 0 && s.samples != 0 {
		k.problem("", "it holds no samples")
	}
	for _, err := range s.mismatches(found) {
		k.problem("", "it differs from the index: %v", err)
	}
}

func (k *checker) checkSample(s *Sample, members []string) {
	if k.keys[s.Key] {
		k.problem(members[0], "it lies apart from earlier files with the key %s, and so begins another sample", s.Key)
	}
	k.keys[s.Key] = true
	image, label := k.fields.image(s.Fields), k.fields.label(s.Fields)
	for i, f := range s.Fields {
		if slices.ContainsFunc(s.Fields[:i], func(g Field) bool { return g.Name == f.Name }) {
			k.problem(members[i], "%v", errRepeated)
		}
		var err error
		switch {
		case i == label:
			var class int
			if class, err = f.class(); err == nil && k.classes > 0 && class >= k.classes {
				err = fmt.Errorf("the label is %d, and the index records %d classes", class, k.classes)
			}
		case i == image || slices.Contains(imageExts, extension(f.Name)):
			err = f.decodeImage(&k.image)
		default:
			_, err = f.Decode()
		}
		if err != nil {
			k.problem(members[i], "%v", err)
		}
	}

	id := strings.Join(names(s.Fields), "/")
	l := k.layouts[id]
	if l == nil {
		l = new(layout)
		for _, f := range s.Fields {
			l.fields = append(l.fields, Field{Name: f.Name})
		}
		k.layouts[id] = l
	}
	l.count++
	k.samples = append(k.samples, outline{s.Key, slices.Clone(members), l})
}

// compareSamples reports the samples of a shard whose fields are unlike those of the others.
func (k *checker) compareSamples() {
	if len(k.samples) == 0 {
		return
	}
	for i := range k.roles {
		r := &k.roles[i]
		has := func(s outline) bool { return r.find(s.layout.fields) >= 0 }
		if !slices.ContainsFunc(k.samples, has) {
			r.absent = append(r.absent, Problem{Shard: k.shard, Text: "in every sample, " + lacking(r.what, r.name, k.samples[0].layout.fields)})
			continue
		}
		r.seen = true
		for _, s := range k.samples {
			if !has(s) {
				k.problem(s.names[0], "%s", lacking(r.what, r.name, s.layout.fields))
			}
		}
	}

	counts := map[string]int{}
	for _, l := range k.layouts {
		for _, field := range l.kinds() {
			counts[field] += l.count
		}
	}
	var usual []string // in most samples, and neither the image nor the label
	for field, n := range counts {
		if one := []Field{{Name: field}}; 2*n > len(k.samples) && k.fields.image(one) < 0 && k.fields.label(one) < 0 {
			usual = append(usual, field)
		}
	}
	slices.Sort(usual)
	for _, s := range k.samples {
		for i, f := range s.layout.fields {
			// A dot in a file's own name moves the rest of that name into its field.
			if n := counts[fieldKind(f.Name)]; 2*n <= len(k.samples) && strings.Contains(strings.TrimSuffix(f.Name, ".gz"), ".") {
				k.problem(s.names[i], "names split at the first dot, so its key is %s and its field is %s, which only %d of %d samples have", s.key, f.Name, n, len(k.samples))
			}
		}
		for _, field := range usual {
			if !slices.Contains(s.layout.kinds(), field) {
				k.problem(s.names[0], "its sample lacks the field %s, which %d of %d samples have", field, counts[field], len(k.samples))
			}
		}
	}
}

// kinds returns the kind of each field, once.
func (l *layout) kinds() []string {
	kinds := names(l.fields)
	for i, name := range kinds {
		kinds[i] = fieldKind(name)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// fieldKind gives the same name to images that differ only in format.
func fieldKind(name string) string {
	if ext := extension(name); slices.Contains(imageExts, ext) {
		return strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ext) + "image"
	}
	return name
}
