package wds

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/survey"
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
//
// The problems are shards that are unreachable, truncated or unlike their index entry; repeated names, links, and files
// apart from their sample; fields that do not decode; a missing image, label or other usual field; stray dots in names;
// and labels beyond the index's classes. Only Check compares the checksum of a plain local shard.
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
	k := &checker{catalog: cat, config: c, fields: f.withLabels(cat.labels), queue: survey.NewQueue(), report: report}

	k.visit = func(survey.Picture) {}
	if trace := survey.TraceOf(ctx); trace != nil {
		if k.peekLoneTar(ctx, trace.IsArchive) {
			return 0, survey.ErrArchive
		}
		if err := trace.Begin(k.labels); err != nil {
			return 0, err
		}
		k.visit = trace.Visit
	}
	return k.run(ctx)
}

// A checker checks one shard at a time: first each sample by itself, on all cores, and then the samples against one
// another.
type checker struct {
	catalog
	config Config
	fields Fields
	roles  []*role
	queue  *survey.Queue
	report func(Problem)
	visit  func(survey.Picture)

	// The current shard.
	shard   string
	samples []sampleSummary
	keys    map[string]bool
	layouts map[string]*layout // by the names of their fields, joined
}

// peekLoneTar returns what look says of the plain tar, if there is one shard with no index. It fetches only what look
// reads. It returns false for a command, whose output may not come twice, and for a shard that cannot be opened.
func (k *checker) peekLoneTar(ctx context.Context, look func(io.Reader) bool) bool {
	if len(k.shards) != 1 || k.shards[0].samples != unknown || k.shards[0].kind == kindPipe {
		return false
	}
	raw, err := k.shards[0].open(ctx, "")
	if err != nil {
		return false
	}
	defer raw.Close()
	plain, release, err := decompress(raw)
	if err != nil {
		return false
	}
	defer release()
	return look(plain)
}

// run reads the shards, and returns the number of samples. It calls k.report and k.visit one at a time, in order.
func (k *checker) run(ctx context.Context) (samples int, err error) {
	k.roles = []*role{
		{what: "image", field: k.fields.Image, index: k.fields.imageIndex},
		{what: "label", field: k.fields.Label, index: k.fields.labelIndex},
	}
	for i := range k.shards {
		k.checkShard(ctx, &k.shards[i])
		samples += len(k.samples)
		if ctx.Err() != nil {
			return samples, context.Cause(ctx)
		}
	}

	for _, role := range k.roles {
		if role.seen || role.field != "" {
			for _, p := range role.deferred {
				k.report(p)
			}
		}
	}
	return samples, nil
}

// problem reports a problem with a member of the current shard or, if member is empty, with the whole shard.
func (k *checker) problem(member, format string, args ...any) {
	k.report(Problem{Shard: k.shard, Member: member, Text: fmt.Sprintf(format, args...)})
}

// problemInTurn is like problem, but first waits for the samples that are being decoded.
func (k *checker) problemInTurn(member, format string, args ...any) {
	k.queue.Wait()
	k.problem(member, format, args...)
}

func (k *checker) checkShard(ctx context.Context, s *shard) {
	k.shard = s.name
	k.samples = k.samples[:0]
	k.keys = map[string]bool{}
	k.layouts = map[string]*layout{}

	found, err := k.readShard(ctx, s)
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
func (k *checker) readShard(ctx context.Context, s *shard) (shardStats, error) {
	stream, err := s.openStream(ctx, k.config, s.md5 != "")
	if err != nil {
		return shardStats{samples: unknown, size: unknown}, err
	}
	defer stream.close()
	defer k.queue.Wait()

	walker := sampleWalker{
		wants:  func(string) bool { return true },
		onLink: func(name string) { k.problemInTurn(name, "it is a link, which readers skip") },
		visit:  k.checkSample,
	}
	found, err := stream.readAll(io.Discard, walker.walk)
	if err != nil {
		return shardStats{samples: unknown, size: stream.raw.size}, err
	}
	return found, nil
}

// checkSample has a sample decoded, and adds it to k.samples.
func (k *checker) checkSample(s *Sample, members []string) {
	if k.keys[s.Key] {
		k.problemInTurn(members[0],
			"it lies apart from earlier files with the key %s, and so begins another sample", s.Key)
	}
	k.keys[s.Key] = true

	members, fields := slices.Clone(members), slices.Clone(s.Fields) // the walker reuses its own
	for i, f := range fields {
		fields[i].Data = slices.Clone(f.Data)
		if hasField(fields[:i], f.Name) {
			k.problemInTurn(members[i], "%v", errRepeated)
		}
	}
	k.queue.Go(func(scratch *data.Example) func() {
		picture, errs := k.decodeFields(fields, members, &scratch.Image)
		return func() {
			for i, err := range errs {
				if err != nil {
					k.problem(members[i], "%v", err)
				}
			}
			k.visit(picture)
		}
	})

	l := k.layoutOf(s)
	l.samples++
	k.samples = append(k.samples, sampleSummary{key: s.Key, members: members, layout: l})
}

// decodeFields returns a sample's picture, and the error of each field.
func (k *checker) decodeFields(fields []Field, members []string,
	scratch *vision.Image) (p survey.Picture, errs []error) {
	image, label := k.fields.imageIndex(fields), k.fields.labelIndex(fields)
	errs = make([]error, len(fields))
	for i, f := range fields {
		switch {
		case i == label:
			p.Class, errs[i] = k.className(f)
		case i == image || hasImageExtension(f.Name):
			errs[i] = f.decodeImage(scratch)
		default:
			_, errs[i] = f.Decode()
		}
		if i == image && i != label && errs[i] == nil {
			p.File = k.shard + ": " + members[i]
			p.Measure(scratch, f.Data)
		}
	}
	return p, errs
}

// className checks a label, and returns its class's name, or else its number.
func (k *checker) className(f Field) (string, error) {
	l, err := k.fields.decodeLabel(f)
	if err != nil || l.name != "" && k.classes == 0 { // without an index, any name is a class
		return l.name, err
	}
	class, err := k.fields.names.number(l)
	switch {
	case err != nil:
		return "", err
	case k.classes > 0 && class >= k.classes:
		return "", fmt.Errorf("the label is %d, and the index records %d classes", class, k.classes)
	case class < len(k.labels):
		return k.labels[class], nil
	}
	return strconv.Itoa(class), nil
}
