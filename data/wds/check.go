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
	r := &resolver{allowPipe: c.AllowPipe}
	cat, err := r.resolve(ctx, spec)
	if err != nil {
		return 0, err
	}
	if err := cat.keepShards(c.Select); err != nil {
		return 0, err
	}
	cat.keepClassesOf(f)

	k := &checker{
		fields:  f.withLabels(cat.labels),
		classes: cat.classes,
		report:  report,
		roles: []*role{
			{what: "image", field: f.Image, index: f.imageIndex},
			{what: "label", field: f.Label, index: f.labelIndex},
		},
	}
	for i := range cat.shards {
		k.checkShard(ctx, &cat.shards[i], c)
		samples += len(k.samples)
		if ctx.Err() != nil {
			return samples, context.Cause(ctx)
		}
	}

	for _, role := range k.roles {
		if role.seen || role.field != "" {
			for _, p := range role.deferred {
				report(p)
			}
		}
	}
	return samples, nil
}

// A checker checks shards, one at a time: first each sample by itself, and then the samples against one another.
type checker struct {
	fields  Fields
	classes int // as the index records them, or 0
	report  func(Problem)
	roles   []*role
	image   vision.Image // reused for each image

	// The current shard.
	shard   string
	samples []sampleSummary
	keys    map[string]bool
	layouts map[string]*layout // by the names of their fields, joined
}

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

// problem reports a problem with a member of the current shard or, if member is empty, with the whole shard.
func (k *checker) problem(member, format string, args ...any) {
	k.report(Problem{Shard: k.shard, Member: member, Text: fmt.Sprintf(format, args...)})
}

func (k *checker) checkShard(ctx context.Context, s *shard, c Config) {
	k.shard = s.name
	k.samples = k.samples[:0]
	k.keys = map[string]bool{}
	k.layouts = map[string]*layout{}

	found, err := k.readShard(ctx, s, c)
	if ctx.Err() != nil {
		return
	}
	if len(k.samples) > 0 {
		k.checkRoles()
		k.checkUnusualFields()
	}

	if err != nil {
		k.problem("", "%v", err)
	} else if found.samples == 0 && s.samples != 0 {
		k.problem("", "it holds no samples")
	}
	for _, err := range s.mismatches(found) {
		k.problem("", "it differs from the index: %v", err)
	}
}

// readShard passes each sample to checkSample. Even with an error, it returns what it has learnt of the shard.
func (k *checker) readShard(ctx context.Context, s *shard, c Config) (shardStats, error) {
	stream, err := s.openStream(ctx, c, s.md5 != "")
	if err != nil {
		return shardStats{samples: unknown, size: unknown}, err
	}
	defer stream.close()

	walker := sampleWalker{
		wants:  func(string) bool { return true },
		onLink: func(name string) { k.problem(name, "it is a link, which readers skip") },
		visit:  k.checkSample,
	}
	found, err := stream.readAll(io.Discard, walker.walk)
	if err != nil {
		return shardStats{samples: unknown, size: stream.raw.size}, err
	}
	return found, nil
}

// checkSample decodes each field of a sample, and adds the sample to k.samples.
func (k *checker) checkSample(s *Sample, members []string) {
	if k.keys[s.Key] {
		k.problem(members[0], "it lies apart from earlier files with the key %s, and so begins another sample", s.Key)
	}
	k.keys[s.Key] = true

	image := k.fields.imageIndex(s.Fields)
	label := k.fields.labelIndex(s.Fields)
	for i, f := range s.Fields {
		if hasField(s.Fields[:i], f.Name) {
			k.problem(members[i], "%v", errRepeated)
		}
		var err error
		switch {
		case i == label:
			err = k.checkLabel(f)
		case i == image || hasImageExtension(f.Name):
			err = f.decodeImage(&k.image)
		default:
			_, err = f.Decode()
		}
		if err != nil {
			k.problem(members[i], "%v", err)
		}
	}

	l := k.layoutOf(s)
	l.samples++
	k.samples = append(k.samples, sampleSummary{key: s.Key, members: slices.Clone(members), layout: l})
}

func (k *checker) checkLabel(f Field) error {
	l, err := k.fields.decodeLabel(f)
	if err != nil || l.name != "" && k.classes == 0 { // without an index, any name is a class
		return err
	}
	class, err := k.fields.names.number(l)
	if err != nil {
		return err
	}
	if k.classes > 0 && class >= k.classes {
		return fmt.Errorf("the label is %d, and the index records %d classes", class, k.classes)
	}
	return nil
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
