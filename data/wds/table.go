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
	maxSampleBytes = 1 << 30
	maxFields      = 1 << 12 // in a sample
	maxMembers     = 1 << 24 // in a shard
	maxKeyBytes    = 1 << 30 // in a shard
)

var errRepeated = errors.New("the name is repeated")

// A table says where the samples of one plain tar file lie. Many tables are in memory at once, so each is a few flat
// arrays, with no pointer for each sample or file.
type table struct {
	keys    string // those of all samples, end to end
	samples []sampleStart
	members []member // the files of all samples, in order
	fields  []string // the names of fields, in lower case, which members share
}

// A sampleStart says where a sample begins in a table's keys and members. It ends where the next begins.
type sampleStart struct{ key, member int32 }

// A member is one file in a tar file.
type member struct {
	offset int64 // of its content
	size   int32 // maxSampleBytes+1 stands for any greater size
	field  int32 // an index into the table's fields
}

// scan reads the headers of an archive, and returns its table. The expected number of samples, which may be unknown,
// only sets the first capacity.
func scan(a *archive, expected int) (*table, error) {
	expected = min(max(expected, 0), 1<<14)
	t := &table{samples: make([]sampleStart, 0, expected), members: make([]member, 0, 2*expected)}
	var keys, lastKey []byte
	fieldNumbers := map[string]int32{}
	for {
		err := a.next()
		if err == io.EOF {
			t.keys = string(keys)
			return t, nil
		}
		if err != nil {
			return nil, err
		}
		key, field, ok := splitName(a.name)
		if !ok || a.typeflag != tar.TypeReg {
			continue
		}
		if len(t.members) == maxMembers || len(keys) > maxKeyBytes {
			return nil, fmt.Errorf("it passes the limit of %d files, or of %d bytes of keys", maxMembers, maxKeyBytes)
		}

		if !bytes.Equal(key, lastKey) {
			t.samples = append(t.samples, sampleStart{key: int32(len(keys)), member: int32(len(t.members))})
			keys = append(keys, key...)
			lastKey = keys[len(keys)-len(key):]
		}
		number, ok := fieldNumbers[string(field)]
		if !ok {
			number = int32(len(t.fields))
			fieldNumbers[string(field)] = number
			t.fields = append(t.fields, strings.ToLower(string(field)))
		}
		size := int32(min(a.size(), maxSampleBytes+1))
		t.members = append(t.members, member{offset: a.start, size: size, field: number})
	}
}

// read sets the key and fields of dst to those of sample i, reusing dst's memory.
func (t *table) read(file io.ReaderAt, i int, dst *Sample) error {
	start := t.samples[i]
	end := sampleStart{key: int32(len(t.keys)), member: int32(len(t.members))}
	if i+1 < len(t.samples) {
		end = t.samples[i+1]
	}
	dst.Key = t.keys[start.key:end.key]
	dst.Fields = dst.Fields[:0]

	bytesLeft := maxSampleBytes
	for _, m := range t.members[start.member:end.member] {
		name := t.fields[m.field]
		bytesLeft -= int(m.size)
		if bytesLeft < 0 || len(dst.Fields) == maxFields {
			err := fmt.Errorf("the sample passes the limit of %d bytes, or of %d fields", maxSampleBytes, maxFields)
			return dst.damaged(name, err)
		}
		if hasField(dst.Fields, name) {
			return dst.damaged(name, errRepeated)
		}

		f := dst.addField(name)
		f.Data = slices.Grow(f.Data, int(m.size))[:m.size]
		if n, err := file.ReadAt(f.Data, m.offset); n < len(f.Data) {
			return dst.wrap(name, err)
		}
	}
	return nil
}
