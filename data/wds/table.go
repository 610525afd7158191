package wds

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	maxSample   = 1 << 30 // bytes in a sample
	maxFields   = 1 << 12 // in a sample
	maxMembers  = 1 << 24 // in a shard
	maxKeyBytes = 1 << 30 // in a shard
)

var errRepeated = errors.New("the name is repeated")

// A table says where the samples of one plain tar file lie.
type table struct {
	keys    string // end to end
	samples []sampleStart
	members []member
	fields  []string // each name once
}

type sampleStart struct{ key, member int32 }

type member struct {
	offset int64
	size   int32 // at most maxSample+1
	field  int32
}

// scan reads the headers of an archive. The expected number of samples only saves memory.
func scan(a *archive, expected int) (*table, error) {
	expected = min(max(expected, 0), 1<<14)
	t := &table{samples: make([]sampleStart, 0, expected), members: make([]member, 0, 2*expected)}
	var keys, last []byte
	numbers := map[string]int32{}
	for {
		if err := a.next(); err == io.EOF {
			t.keys = string(keys)
			return t, nil
		} else if err != nil {
			return nil, err
		}
		key, field, ok := splitName(a.name)
		if !ok || a.kind != tar.TypeReg {
			continue
		}
		if len(t.members) == maxMembers || len(keys) > maxKeyBytes {
			return nil, fmt.Errorf("it passes the limit of %d files, or of %d bytes of keys", maxMembers, maxKeyBytes)
		}
		if !bytes.Equal(key, last) {
			t.samples = append(t.samples, sampleStart{int32(len(keys)), int32(len(t.members))})
			keys = append(keys, key...)
			last = keys[len(keys)-len(key):]
		}
		number, ok := numbers[string(field)]
		if !ok {
			number = int32(len(t.fields))
			numbers[string(field)], t.fields = number, append(t.fields, strings.ToLower(string(field)))
		}
		t.members = append(t.members, member{a.start, int32(min(a.end-a.start, maxSample+1)), number})
	}
}

// read sets the key and fields of dst to those of sample i.
func (t *table) read(file io.ReaderAt, i int, dst *Sample) error {
	start, end := t.samples[i], sampleStart{int32(len(t.keys)), int32(len(t.members))}
	if i+1 < len(t.samples) {
		end = t.samples[i+1]
	}
	dst.Key, dst.Fields = t.keys[start.key:end.key], dst.Fields[:0]
	room := maxSample
	for n, m := range t.members[start.member:end.member] {
		name := t.fields[m.field]
		if room -= int(m.size); room < 0 || n == maxFields {
			return dst.damaged(name, fmt.Errorf("the sample passes the limit of %d bytes, or of %d fields", maxSample, maxFields))
		}
		if slices.ContainsFunc(dst.Fields, func(f Field) bool { return f.Name == name }) {
			return dst.damaged(name, errRepeated)
		}
		dst.Fields = slices.Grow(dst.Fields, 1)[:n+1]
		f := &dst.Fields[n]
		f.Name, f.Data = name, slices.Grow(f.Data[:0], int(m.size))[:m.size]
		if n, err := file.ReadAt(f.Data, m.offset); n < len(f.Data) {
			return fmt.Errorf("shard %s, key %s, field %s: %w", dst.Shard, dst.Key, name, err)
		}
	}
	return nil
}
