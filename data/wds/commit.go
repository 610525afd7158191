package wds

// This file ends a Writer so that a kill at any moment does no harm. The steps are:
//
//  1. Write intentName, which lists the new shards.
//  2. Move those out of the staging folder.
//  3. Replace the index, which makes them part of the dataset.
//  4. Remove intentName.
//
// So the next writer knows which tar files are strays, if the index lacks them. If it has them, whoever ran the last
// writer never heard that it had succeeded, and may well be repeating it.

import (
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	intentName   = ".adding.json"
	intentFormat = 1
)

// An intent says what a writer is adding to its folder.
type intent struct {
	Format   int     `json:"format"`
	Shards   []entry `json:"shards"`
	Checksum uint64  `json:"crc64,string"` // of their samples' fields
}

// samples returns how many the shards hold. A nil intent has none.
func (in *intent) samples() (n int) {
	if in == nil {
		return 0
	}
	for _, e := range in.Shards {
		n += e.Samples
	}
	return n
}

func (w *Writer) intentPath() string { return filepath.Join(w.dir, intentName) }

// recover removes the shards that a killed writer left outside the index, or else sets w.unclosed.
func (w *Writer) recover() error {
	var in intent
	err := jsonfile.Read(w.intentPath(), intentFormat, &in)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	listed := map[string]bool{}
	for _, e := range w.oldShards {
		listed[filepath.Base(e.URL)] = true
	}
	strays := slices.DeleteFunc(slices.Clone(in.Shards), func(e entry) bool { return listed[e.URL] })
	if len(strays) == 0 {
		w.unclosed = &in
		return nil
	}
	for _, e := range strays {
		path := filepath.Join(w.dir, filepath.Base(e.URL))
		if !hasMD5(path, e.MD5) { // it was never moved, or somebody has put another file there
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.Remove(w.intentPath())
}

// hasMD5 reports whether a file can be read, and has a checksum.
func hasMD5(path, want string) bool {
	file, _, err := openRegular(path)
	if err != nil {
		return false
	}
	defer file.Close()
	h := md5.New()
	_, err = io.Copy(h, file)
	return err == nil && hex.EncodeToString(h.Sum(nil)) == want
}

// Commit makes the new samples part of the dataset, all at once, by replacing its index, and returns their number.
// If it fails, none are. Close does this too, but a program that reports its success should do that between the two:
// if it is killed before Close, its repeat adds nothing twice.
func (w *Writer) Commit() (added int, err error) {
	if w.err != nil {
		return 0, w.err
	}
	added = w.samples - w.oldSamples
	if w.err = w.commit(); w.err != nil {
		return 0, w.err
	}
	w.err = errCommitted
	_ = os.RemoveAll(w.stagingDir()) // or else the next writer does
	return added, nil
}

func (w *Writer) commit() error {
	if w.shard != nil {
		if err := w.endShard(); err != nil {
			return err
		}
	}
	if w.oldIndex == nil && len(w.entries) == 0 {
		return fmt.Errorf("there are no samples to write to %s", w.dir)
	}
	if n := len(w.oldLabels); len(w.labels) < n || !slices.Equal(w.labels[:n], w.oldLabels) {
		return fmt.Errorf("the labels must begin with the %d that %s has, or its samples would change class",
			n, w.indexPath)
	}

	in := intent{Format: intentFormat, Shards: w.entries, Checksum: w.checksum.Sum64()}
	switch {
	case w.unclosed != nil && w.unclosed.Checksum == in.Checksum && w.unclosed.samples() == in.samples():
		w.entries, w.samples = nil, w.oldSamples // the index has them already
	case w.config.NoAppend && w.oldSamples > 0:
		return w.errNoAppend()
	default:
		if err := w.moveShards(in); err != nil {
			return err
		}
	}

	classes := w.classes
	if w.oldLackClasses && len(w.labels) == 0 {
		classes = 0 // not known, since the old samples may have classes that the new ones lack
	}
	return saveIndex(w.indexPath, w.oldIndex, w.entries, newIndexClasses(classes, w.labels, w.config.Fields))
}

// moveShards records an intent, and then moves its shards out of the staging folder.
func (w *Writer) moveShards(in intent) error {
	text, _ := json.Marshal(in) // which always encodes
	if err := atomicfile.WriteBytes(w.intentPath(), text); err != nil {
		return err
	}
	for _, e := range in.Shards {
		if err := atomicfile.Rename(filepath.Join(w.stagingDir(), e.URL), filepath.Join(w.dir, e.URL)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) errNoAppend() error {
	if w.oldSamples == 1 {
		return fmt.Errorf("%s holds 1 sample already", w.dir)
	}
	return fmt.Errorf("%s holds %d samples already", w.dir, w.oldSamples)
}

// Close commits the new samples, unless [Writer.Commit] has, and lets another writer have the folder.
func (w *Writer) Close() error {
	defer w.Abort()
	if w.err != errCommitted {
		if _, err := w.Commit(); err != nil {
			return err
		}
	}
	return os.Remove(w.intentPath())
}

// Abort discards the new samples, unless they have been committed. After Close, it does nothing.
func (w *Writer) Abort() {
	if w.err == errWriterClosed {
		return
	}
	if w.shard != nil {
		w.shard.file.Close()
	}
	if w.err != errCommitted {
		os.RemoveAll(w.stagingDir())
	}
	w.unlock()
	w.err = errWriterClosed
}
