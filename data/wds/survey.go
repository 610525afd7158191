package wds

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A survey reads the samples of an archive in order, with no cache and no table.
type survey struct {
	wants func(field string) bool         // whose content to read
	link  func(name string)               // told of each link that is named like a field; may be nil
	visit func(s *Sample, names []string) // given each sample and the names of its files
}

// walk returns the number of samples. One that an error cuts short is not visited.
func (v survey) walk(a *archive) (samples int, err error) {
	var s Sample
	var names []string
	var size int64
	for members := 0; ; members++ {
		err := a.next()
		if err != nil && err != io.EOF {
			return samples, err
		}
		key, field, ok := splitName(a.name)
		if err == nil && (!ok || a.kind != tar.TypeReg) {
			if ok && v.link != nil && (a.kind == tar.TypeLink || a.kind == tar.TypeSymlink) {
				v.link(string(a.name))
			}
			continue
		}
		if err == io.EOF || string(key) != s.Key {
			if len(names) > 0 {
				v.visit(&s, names)
				samples++
			}
			s.Key, s.Fields, names, size = string(key), s.Fields[:0], names[:0], 0
		}
		if err == io.EOF {
			return samples, nil
		}
		if size += a.end - a.start; size > maxSample || len(names) == maxFields || members >= maxMembers {
			return samples, fmt.Errorf("%s passes the limit of %d bytes or %d fields in a sample, or of %d files", a.name, maxSample, maxFields, maxMembers)
		}
		s.Fields, names = slices.Grow(s.Fields, 1)[:len(names)+1], append(names, string(a.name))
		f := &s.Fields[len(names)-1]
		if f.Name, f.Data = strings.ToLower(string(field)), f.Data[:0]; v.wants(f.Name) {
			if f.Data, err = a.content(f.Data); err != nil {
				return samples, err
			}
		}
	}
}

// WriteIndex reads every shard that specs name, each as for [Open], and replaces path with a wids index of them.
// It records their counts, sizes and checksums, and the number of classes. Remote shards are not cached.
// If path is the index of a folder that is named, the shards that it lists stay first, and new ones follow.
func WriteIndex(ctx context.Context, path string, specs []string, c Config, f Fields) (samples int, err error) {
	cat, err := (&resolver{allowPipe: c.AllowPipe, replacing: path}).resolve(ctx, specs...)
	if err != nil {
		return 0, err
	}
	cat.forget(f)
	entries, counts := make([]entry, len(cat.shards)), make([]int, len(cat.shards))
	for i, s := range cat.shards {
		if entries[i].URL, err = s.relativeTo(path); err != nil {
			return 0, s.failed(err)
		}
	}
	c = c.serial()
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := range cat.shards {
		group.Go(func() error {
			found, classes, err := cat.shards[i].measure(running, c, f)
			if err != nil {
				return cat.shards[i].failed(err)
			}
			entries[i].Samples, entries[i].Size, entries[i].MD5, counts[i] = found.samples, found.size, found.md5, classes
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	for _, e := range entries {
		samples += e.Samples
	}
	if f.Label != "" && slices.Max(counts) == 0 {
		return 0, fmt.Errorf("no sample has a label in the field %s", f.Label)
	}
	return samples, saveIndex(path, nil, entries, classes{indexFormat, max(slices.Max(counts), len(cat.labels)), cat.labels, f.recorded()})
}

// measure reads a whole shard. Labels that are missing or bad do not count towards its classes.
func (s *shard) measure(ctx context.Context, c Config, f Fields) (found tally, classes int, err error) {
	st, err := s.stream(ctx, c, true)
	if err != nil {
		return tally{}, 0, err
	}
	defer st.src.Close()
	found, err = st.walk(io.Discard, survey{
		wants: func(field string) bool { return f.label([]Field{{Name: field}}) == 0 },
		visit: func(s *Sample, _ []string) { classes = max(classes, f.classesOf(s)) },
	}.walk)
	return found, classes, err
}

// classesOf returns the least number of classes that a sample implies.
func (f Fields) classesOf(s *Sample) int {
	if i := f.label(s.Fields); i >= 0 {
		if class, err := s.Fields[i].class(); err == nil {
			return class + 1
		}
	}
	return 0
}

// relativeTo returns how an index at a path names l.
func (l location) relativeTo(index string) (string, error) {
	switch l.kind {
	case pipe:
		return "", errors.New("an index may not name a command")
	case web:
		return l.address, nil
	}
	from, err1 := filepath.Abs(index)
	to, err2 := filepath.Abs(l.address)
	if err := errors.Join(err1, err2); err != nil {
		return "", err
	} else if from == to {
		return "", errors.New("the index would replace it")
	}
	relative, err := filepath.Rel(filepath.Dir(from), to)
	if err != nil { // it is on another drive
		return filepath.ToSlash(to), nil
	} else if strings.HasPrefix(relative, "pipe:") {
		relative = "./" + relative
	}
	return filepath.ToSlash(relative), nil
}
