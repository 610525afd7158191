package wds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc64"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// stagingName is the folder in which new shards wait for Close, out of sight of patterns and listings.
const stagingName = ".packing"

var (
	errCommitted    = errors.New("the writer has committed its samples")
	errWriterClosed = errors.New("the writer is closed")
)

// A WriterConfig says how samples are divided among shards.
type WriterConfig struct {
	MaxSamples int      // in a shard; 0 means 10,000
	MaxBytes   int64    // in a shard, unless one sample takes more; 0 means 256 MiB
	Labels     []string // the names of the classes; nil keeps those of the dataset
	Fields     Fields   // which field's classes the index records
	NoAppend   bool     // refuse to add to a dataset that is there
}

// A Writer adds samples to a folder of shards with a wids index. Readers see none of them until it is closed.
// One goroutine uses it at a time.
type Writer struct {
	dir       string
	indexPath string
	config    WriterConfig
	unlock    func()
	err       error // the first failure to write, or errCommitted, or errWriterClosed

	// The index that is appended to, if there is one.
	oldIndex       map[string]json.RawMessage // by key
	oldShards      []entry
	oldSamples     int
	oldLabels      []string
	oldLackClasses bool    // it does not record its classes
	unclosed       *intent // of a writer that was killed after it added the last of its shards

	// The whole dataset, old samples included.
	samples int
	classes int
	labels  []string

	entries   []entry      // of the new shards that are finished
	shard     *shardWriter // nil between shards
	nextShard int          // the least number that the next shard may have
	lastKey   string
	checksum  hash.Hash64 // of the new samples' fields
}

// Create returns the only writer of a folder, which it makes if need be. If the folder has an index, the new samples
// follow the old, whose shards are left as they are. If the last writer was killed and this one is given the same
// samples, the dataset ends with each of them once.
func Create(dir string, c WriterConfig) (*Writer, error) {
	if c.MaxSamples < 0 || c.MaxBytes < 0 {
		return nil, fmt.Errorf("a shard's limits must not be negative, found %d samples and %d bytes",
			c.MaxSamples, c.MaxBytes)
	}
	c.MaxSamples = cmp.Or(c.MaxSamples, 10_000)
	c.MaxBytes = cmp.Or(c.MaxBytes, 256<<20)

	unlock, err := atomicfile.TryLock(dir)
	if err != nil {
		return nil, err
	}
	w := &Writer{dir: dir, config: c, unlock: unlock, checksum: crc64.New(crc64.MakeTable(crc64.ECMA))}
	if err := w.prepare(); err != nil {
		unlock()
		return nil, err
	}

	w.labels = w.oldLabels
	if c.Labels != nil {
		w.SetLabels(c.Labels)
	}
	return w, nil
}

// prepare reads the folder's index, if it has one, clears what a killed writer left, and makes an empty staging folder.
func (w *Writer) prepare() error {
	path, tars, err := listFolder(w.dir)
	if err != nil {
		return err
	}
	w.indexPath = cmp.Or(path, filepath.Join(w.dir, indexName))
	if exists(w.indexPath) { // an index.json that is not a wids index is refused here, and not replaced
		if err := w.readOldIndex(); err != nil {
			return err
		}
	}

	if err := w.recover(); err != nil {
		return err
	}
	if path == "" && slices.ContainsFunc(tars, exists) {
		return fmt.Errorf("%s holds tar files and no index: make one with `gaggle data index`, or use another folder", w.dir)
	}
	if w.config.NoAppend && w.oldSamples > w.unclosed.samples() {
		return w.errNoAppend()
	}

	if err := os.RemoveAll(w.stagingDir()); err != nil { // a killed writer may have left one
		return err
	}
	return os.Mkdir(w.stagingDir(), 0o777)
}

// readOldIndex reads the index that is appended to, and checks that it can be.
func (w *Writer) readOldIndex() error {
	text, err := readIndexText(context.Background(), localPath(w.indexPath), maxIndexBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", w.indexPath, err)
	}
	x, err := parseIndex(text)
	if err != nil {
		return fmt.Errorf("%s: %w", w.indexPath, err)
	}
	if len(x.Datasets) > 0 {
		return fmt.Errorf("%s has nested datasets, whose rows would move if shards were added", w.indexPath)
	}

	for _, e := range x.Shards {
		w.samples += e.Samples
		w.nextShard = max(w.nextShard+1, shardNumber(e.URL)+1)
	}
	w.oldShards, w.oldSamples = x.Shards, w.samples
	w.oldLackClasses = x.Gaggle == nil
	if c := x.Gaggle; c != nil {
		if !w.config.Fields.isLabel(c.Field) {
			return fmt.Errorf("%s records the classes of the field %s, so that must be the label field",
				w.indexPath, cmp.Or(c.Field, integerExts[0]))
		}
		w.classes = c.Count
		w.oldLabels = c.Labels
	}
	return json.Unmarshal(text, &w.oldIndex)
}

func (w *Writer) stagingDir() string { return filepath.Join(w.dir, stagingName) }

// Len returns the number of samples, with those that the folder already held.
func (w *Writer) Len() int { return w.samples }

// Labels returns the names of the classes.
func (w *Writer) Labels() []string { return slices.Clone(w.labels) }

// SetLabels names the classes. Close fails unless the names begin with those that the folder already had.
func (w *Writer) SetLabels(labels []string) { w.labels = slices.Clone(labels) }

// Write adds a sample. The last part of its key must have no dot, and the key must differ from the one before.
// A sample that is refused for such a reason leaves the writer as it was.
func (w *Writer) Write(s *Sample) error {
	if w.err != nil {
		return w.err
	}
	size, err := w.validate(s)
	if err != nil {
		return fmt.Errorf("key %.200q: %w", s.Key, err)
	}
	w.err = w.write(s, size)
	return w.err
}

// validate checks that a sample will read back as it is, and returns the most bytes that it can take in a shard.
func (w *Writer) validate(s *Sample) (size int64, err error) {
	if len(s.Fields) == 0 || len(s.Fields) > maxFields {
		return 0, fmt.Errorf("a sample has from 1 to %d fields, found %d", maxFields, len(s.Fields))
	}
	if s.Key == w.lastKey && s.Key != "" {
		return 0, errors.New("the sample before has the same key")
	}

	for i, f := range s.Fields {
		name := s.Key + "." + f.Name
		key, _, ok := splitName([]byte(name))
		if !ok || string(key) != s.Key || f.Name == "" || len(name) > maxName || strings.Contains(name, "\x00") {
			return 0, fmt.Errorf("a file named %.200q would not be read as the field %.40q of that key", name, f.Name)
		}

		lower := strings.ToLower(f.Name) // as readers do, which is not quite what strings.EqualFold does
		for _, earlier := range s.Fields[:i] {
			if strings.ToLower(earlier.Name) == lower {
				return 0, fmt.Errorf("field %s: %w", f.Name, errRepeated)
			}
		}

		size += memberSize(name, len(f.Data))
		if size > maxSampleBytes {
			return 0, fmt.Errorf("the sample passes the limit of %d bytes", maxSampleBytes)
		}
	}
	return size, nil
}

// write adds a valid sample of up to size bytes to the current shard or, if that is full, to a new one.
func (w *Writer) write(s *Sample, size int64) error {
	if w.shard != nil && !w.fits(size) {
		if err := w.endShard(); err != nil {
			return err
		}
	}
	if w.shard == nil {
		if err := w.beginShard(); err != nil {
			return err
		}
	}
	if err := w.shard.writeSample(s); err != nil {
		return err
	}

	for _, f := range s.Fields { // but not the key, which may count the samples that came before
		w.checksum.Write(fmt.Appendln(nil, f.Name, len(f.Data)))
		w.checksum.Write(f.Data)
	}
	w.samples++
	w.classes = max(w.classes, w.config.Fields.impliedClasses(s))
	w.lastKey = s.Key
	return nil
}

// fits reports whether the current shard can take one more sample of size bytes.
func (w *Writer) fits(size int64) bool {
	const endMarker = 2 * blockSize
	return w.shard.samples < w.config.MaxSamples && w.shard.size+size+endMarker <= w.config.MaxBytes
}

func (w *Writer) beginShard() error {
	// A file that the index does not list must not be replaced.
	for exists(filepath.Join(w.dir, shardName(w.nextShard))) {
		w.nextShard++
	}
	shard, err := createShard(filepath.Join(w.stagingDir(), shardName(w.nextShard)))
	if err != nil {
		return err
	}
	w.shard = shard
	w.nextShard++
	return nil
}

func (w *Writer) endShard() error {
	e, err := w.shard.close()
	w.shard = nil
	if err != nil {
		return err
	}
	w.entries = append(w.entries, e)
	return nil
}
