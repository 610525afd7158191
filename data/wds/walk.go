package wds

import (
	"archive/tar"
	"fmt"
	"io"
	"strings"
)

// A sampleWalker reads the samples of an archive in order, so it needs neither the cache nor a table.
type sampleWalker struct {
	wants  func(field string) bool           // whether to read a field's content; the others' Data is empty
	onLink func(name string)                 // told of each link that is named like a field; may be nil
	visit  func(s *Sample, members []string) // given each sample and its files' names; it must keep neither
}

// walk visits each sample, and returns how many it visited. A sample that an error cuts short is not visited.
func (w sampleWalker) walk(a *archive) (samples int, err error) {
	// The sample that is being gathered.
	var (
		s       Sample
		members []string
		size    int64
	)
	flush := func() {
		if len(members) > 0 {
			w.visit(&s, members)
			samples++
		}
		s.Fields = s.Fields[:0]
		members = members[:0]
		size = 0
	}

	for seen := 0; ; seen++ {
		err := a.next()
		if err == io.EOF {
			flush()
			return samples, nil
		}
		if err != nil {
			return samples, err
		}

		key, field, ok := splitName(a.name)
		if !ok {
			continue
		}
		if a.typeflag != tar.TypeReg {
			if w.onLink != nil && (a.typeflag == tar.TypeLink || a.typeflag == tar.TypeSymlink) {
				w.onLink(string(a.name))
			}
			continue
		}
		if string(key) != s.Key {
			flush()
			s.Key = string(key)
		}

		size += a.size()
		if size > maxSampleBytes || len(members) == maxFields || seen >= maxMembers {
			return samples, fmt.Errorf("%s passes the limit of %d bytes or %d fields in a sample, or of %d files",
				a.name, maxSampleBytes, maxFields, maxMembers)
		}
		members = append(members, string(a.name))
		f := s.addField(strings.ToLower(string(field)))
		if w.wants(f.Name) {
			f.Data, err = a.readContent(f.Data)
			if err != nil {
				return samples, err
			}
		}
	}
}
