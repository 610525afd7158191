package wds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

// stagingName is the folder in which new shards wait for Close, out of sight of patterns and listings.
const stagingName = ".packing"

var errFinished = errors.New("the writer is closed")

// A WriterConfig says how samples are divided among shards.
type WriterConfig struct {
	MaxSamples int      // in a shard; 0 means 10,000
	MaxBytes   int64    // in a shard, unless one sample takes more; 0 means 256 MiB
	Labels     []string // the names of the classes; nil keeps those of the dataset
	Fields     Fields   // which field's classes the index records
}

// A Writer adds samples to a folder of shards with a wids index. Readers see none of them until it is closed.
// One goroutine uses it at a time.
type Writer struct {
	dir, index string
	config     WriterConfig
	unlock     func()
	err        error // the first failure to write, or errFinished

	old       map[string]json.RawMessage // the index that is appended to
	oldLabels []string
	uncounted bool // it does not record its classes

	samples, classes int
	labels           []string
	entries          []entry      // of the new shards
	shard            *shardWriter // nil between shards
	number           int          // of the next shard
	lastKey          string
}

// Create returns the only writer of a folder, which it makes if need be. If the folder has an index, the new samples
// follow the old, whose shards are left as they are.
func Create(dir string, c WriterConfig) (*Writer, error) {
	if c.MaxSamples < 0 || c.MaxBytes < 0 {
		return nil, fmt.Errorf("a shard's limits must not be negative, found %d samples and %d bytes", c.MaxSamples, c.MaxBytes)
	}
	c.MaxSamples, c.MaxBytes = cmp.Or(c.MaxSamples, 10_000), cmp.Or(c.MaxBytes, 256<<20)
	unlock, err := atomicfile.TryLock(dir)
	if err != nil {
		return nil, err
	}
	w := &Writer{dir: dir, config: c, unlock: unlock}
	if err = w.readIndex(); err == nil {
		err = os.RemoveAll(w.staged(""))
	}
	if err == nil {
		err = os.Mkdir(w.staged(""), 0o777)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	if w.labels = w.oldLabels; c.Labels != nil {
		w.SetLabels(c.Labels)
	}
	return w, nil
}

func (w *Writer) readIndex() error {
	path, tars, err := listFolder(w.dir)
	w.index = cmp.Or(path, filepath.Join(w.dir, indexName))
	if err != nil {
		return err
	} else if path == "" && len(tars) > 0 {
		return fmt.Errorf("%s holds tar files and no index: make one with `gaggle data index`, or use another folder", w.dir)
	} else if !exists(w.index) {
		return nil
	}
	var x *index
	text, err := readIndexText(context.Background(), location{local, w.index, w.index}, maxIndexBytes)
	if err == nil {
		x, err = parseIndex(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.index, err)
	} else if len(x.Datasets) > 0 {
		return fmt.Errorf("%s has nested datasets, whose rows would move if shards were added", w.index)
	}
	for _, e := range x.Shards {
		w.samples += e.Samples
		w.number = max(w.number+1, shardNumber(e.URL)+1)
	}
	if w.uncounted = x.Gaggle == nil; !w.uncounted {
		w.classes, w.oldLabels = x.Gaggle.Count, x.Gaggle.Labels
		if !w.config.Fields.isLabel(x.Gaggle.Field) {
			return fmt.Errorf("%s records the classes of the field %s, so that must be the label field", w.index, cmp.Or(x.Gaggle.Field, integerExts[0]))
		}
	}
	return json.Unmarshal(text, &w.old)
}

func (w *Writer) staged(name string) string { return filepath.Join(w.dir, stagingName, name) }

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
	size, err := w.admit(s)
	if err != nil {
		return fmt.Errorf("key %.200q: %w", s.Key, err)
	}
	if w.shard != nil && (w.shard.samples == w.config.MaxSamples || w.shard.size+size+2*blockSize > w.config.MaxBytes) {
		w.err = w.endShard()
	}
	if w.err == nil && w.shard == nil {
		for exists(filepath.Join(w.dir, shardName(w.number))) { // a file that the index does not list is not ours to replace
			w.number++
		}
		w.shard, w.err = createShard(w.staged(shardName(w.number)))
		w.number++
	}
	if w.err == nil {
		w.err = w.shard.write(s)
	}
	if w.err == nil {
		w.samples, w.classes, w.lastKey = w.samples+1, max(w.classes, w.config.Fields.classesOf(s)), s.Key
	}
	return w.err
}

// admit checks that a sample will read back as it is, and returns the most bytes that it can take in a shard.
func (w *Writer) admit(s *Sample) (size int64, err error) {
	if len(s.Fields) == 0 || len(s.Fields) > maxFields {
		return 0, fmt.Errorf("a sample has from 1 to %d fields, found %d", maxFields, len(s.Fields))
	} else if s.Key == w.lastKey && s.Key != "" {
		return 0, errors.New("the sample before has the same key")
	}
	for i, f := range s.Fields {
		name := s.Key + "." + f.Name
		if key, _, ok := splitName([]byte(name)); !ok || string(key) != s.Key || f.Name == "" || len(name) > maxName || strings.Contains(name, "\x00") {
			return 0, fmt.Errorf("a file named %.200q would not be read as the field %.40q of that key", name, f.Name)
		} else if slices.ContainsFunc(s.Fields[:i], func(g Field) bool { return strings.ToLower(g.Name) == strings.ToLower(f.Name) }) { //nolint:staticcheck // readers lower, and do not fold
			return 0, fmt.Errorf("field %s: %w", f.Name, errRepeated)
		}
		if size += memberSize(name, len(f.Data)); size > maxSample {
			return 0, fmt.Errorf("the sample passes the limit of %d bytes", maxSample)
		}
	}
	return size, nil
}

func (w *Writer) endShard() error {
	e, err := w.shard.close()
	w.shard, w.entries = nil, append(w.entries, e)
	return err
}

// Close makes the new samples part of the dataset, all at once, by replacing its index. If it fails, none are.
func (w *Writer) Close() error {
	defer w.Abort()
	if w.err == nil && w.shard != nil {
		w.err = w.endShard()
	}
	switch n := len(w.oldLabels); {
	case w.err != nil:
		return w.err
	case w.old == nil && len(w.entries) == 0:
		return fmt.Errorf("there are no samples to write to %s", w.dir)
	case len(w.labels) < n || !slices.Equal(w.labels[:n], w.oldLabels):
		return fmt.Errorf("the labels must begin with the %d that %s has, or its samples would change class", n, w.index)
	}
	for _, e := range w.entries {
		if err := atomicfile.Rename(w.staged(e.URL), filepath.Join(w.dir, e.URL)); err != nil {
			return err
		}
	}
	if w.uncounted && len(w.labels) == 0 { // the old samples may have classes that the new ones lack
		w.classes = 0
	}
	return saveIndex(w.index, w.old, w.entries, classes{indexFormat, max(w.classes, len(w.labels)), w.labels, w.config.Fields.recorded()})
}

// Abort discards the new samples. After Close, it does nothing.
func (w *Writer) Abort() {
	if w.err == errFinished {
		return
	}
	if w.shard != nil {
		w.shard.file.Close()
	}
	os.RemoveAll(w.staged(""))
	w.unlock()
	w.err = errFinished
}

// saveIndex writes an index with the keys and shards of an old one, if there is one, and then more shards.
func saveIndex(path string, old map[string]json.RawMessage, entries []entry, c classes) error {
	keys := map[string]any{"__kind__": indexKind, "wids_version": 1}
	for key, value := range old {
		keys[key] = value
	}
	var shards []any
	if old != nil {
		var listed []json.RawMessage
		if err := json.Unmarshal(old["shardlist"], &listed); err != nil {
			return fmt.Errorf("%s: shardlist: %w", path, err)
		}
		for _, e := range listed {
			shards = append(shards, e)
		}
	}
	for _, e := range entries {
		shards = append(shards, e)
	}
	if keys["shardlist"] = shards; c.Count > 0 {
		keys["gaggle"] = c
	}
	text, err := json.MarshalIndent(keys, "", " ")
	if err != nil {
		return err
	} else if len(text) >= maxIndexBytes {
		return fmt.Errorf("%s would pass the limit of %d MiB", path, maxIndexBytes>>20)
	}
	if err := atomicfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, append(text, '\n'))
}
