package wds

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"
)

// WriteIndex reads every shard that specs name, each as for [Open], and replaces path with a wids index of them.
// It records their counts, sizes and checksums, and their classes. Remote shards are not cached.
// If path is the index of a folder that is named, the shards that it lists stay first, and new ones follow.
func WriteIndex(ctx context.Context, path string, specs []string, c Config, f Fields) (samples int, err error) {
	r := &resolver{allowPipe: c.AllowPipe, replacing: path}
	cat, err := r.resolve(ctx, specs...)
	if err != nil {
		return 0, err
	}
	if err := cat.keepShards(c.Select); err != nil {
		return 0, err
	}
	cat.keepClassesOf(f)

	// The names come first, so that a shard that an index cannot name is refused before any is read.
	entries := make([]entry, len(cat.shards))
	for i, s := range cat.shards {
		entries[i].URL, err = s.relativeTo(path)
		if err != nil {
			return 0, s.wrap(err)
		}
	}
	tally, err := measureAll(ctx, cat.shards, entries, c.withSerialProgress(), f)
	if err != nil {
		return 0, err
	}
	labels, err := tally.labels(f, cat.labels)
	if err != nil {
		return 0, err
	}
	if f.Label != "" && tally.numbered == 0 && len(tally.names) == 0 {
		return 0, fmt.Errorf("no sample has a label in the field %s", f.Label)
	}

	for _, e := range entries {
		samples += e.Samples
	}
	return samples, saveIndex(path, nil, entries, newIndexClasses(tally.numbered, labels, f))
}

// measureAll reads the shards, several at once, and puts the count, size and checksum of each in its entry. It returns
// what their labels say of the classes.
func measureAll(ctx context.Context, shards []shard, entries []entry, c Config, f Fields) (labelTally, error) {
	tallies := make([]labelTally, len(shards))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScans)
	for i := range shards {
		group.Go(func() error {
			found, tally, err := shards[i].measure(ctx, c, f)
			if err != nil {
				return shards[i].wrap(err)
			}
			entries[i].Samples = found.samples
			entries[i].Size = found.size
			entries[i].MD5 = found.md5
			tallies[i] = tally
			return nil
		})
	}
	err := group.Wait()
	var all labelTally
	for _, tally := range tallies {
		all.merge(tally)
	}
	return all, err
}

// measure reads a whole shard. Labels that are missing or bad do not count towards its classes.
func (s *shard) measure(ctx context.Context, c Config, f Fields) (found shardStats, tally labelTally, err error) {
	stream, err := s.openStream(ctx, c, true)
	if err != nil {
		return shardStats{}, tally, err
	}
	defer stream.close()

	walker := sampleWalker{
		wants: f.canBeLabel,
		visit: func(s *Sample, _ []string) { tally.add(f, s) },
	}
	found, err = stream.readAll(io.Discard, walker.walk)
	return found, tally, err
}
