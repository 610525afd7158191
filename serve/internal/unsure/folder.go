package unsure

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/vision"
)

// A folder holds files named CLASS/CONFIDENCE-CLASS-DIGEST.EXT, which thus sort with the least sure first.
// A file that has been renamed, or moved to another class, is a person's work: it is neither counted nor removed.
type folder struct {
	dir                string
	maxFiles, maxBytes int

	files   []file // the least sure first
	scanned time.Time
}

type file struct {
	path       string
	digest     string
	confidence float32
	size       int
}

var fileName = regexp.MustCompile(`^(0\.\d{3})-(.+)-([0-9a-f]{16})\.\w+$`)

// scan lists the files. What cannot be listed counts as empty, and writing to it then reports the cause.
func (f *folder) scan() {
	f.files, f.scanned = nil, time.Now()
	classes, _ := os.ReadDir(f.dir)
	for _, class := range classes {
		dir := filepath.Join(f.dir, class.Name())
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			parts := fileName.FindStringSubmatch(entry.Name())
			if parts == nil || parts[2] != class.Name() {
				continue
			}
			if info, err := entry.Info(); err == nil {
				confidence, _ := strconv.ParseFloat(parts[1], 32) // the pattern has checked it
				f.insert(file{filepath.Join(dir, entry.Name()), parts[3], float32(confidence), int(info.Size())})
			}
		}
	}
}

// insert puts a file after any that are as sure, so that of equals the one that is there already stays.
func (f *folder) insert(added file) {
	i, _ := slices.BinarySearchFunc(f.files, added.confidence, func(e file, confidence float32) int {
		return cmp.Or(cmp.Compare(e.confidence, confidence), -1)
	})
	f.files = slices.Insert(f.files, i, added)
}

// surest returns the greatest confidence of any file.
func (f *folder) surest() float32 {
	if len(f.files) == 0 {
		return Sure
	}
	return f.files[len(f.files)-1].confidence
}

// add writes an image, unless it is there already, or room could be made only by removing a less sure one.
// It reports whether room was short.
func (f *folder) add(image Image) (full bool, err error) {
	digest := fmt.Sprintf("%.8x", sha256.Sum256(image.Content))
	if slices.ContainsFunc(f.files, func(e file) bool { return e.digest == digest }) {
		return false, nil
	}
	class := FolderName(image.Label)
	confidence := float32(math.Floor(1000*float64(max(image.Confidence, 0))) / 1000)
	name := fmt.Sprintf("%.3f-%s-%s.%s", confidence, class, digest, vision.Extension(image.Content))
	added := file{filepath.Join(f.dir, class, name), digest, confidence, len(image.Content)}
	f.insert(added)

	fit, bytes := 0, 0
	for fit < min(len(f.files), f.maxFiles) && bytes+f.files[fit].size <= f.maxBytes {
		bytes += f.files[fit].size
		fit++
	}
	surplus := f.files[fit:]
	if slices.Contains(surplus, added) {
		f.forget(added)
		return true, nil
	}
	if err := replace(surplus, added.path, image.Content); err != nil {
		f.forget(added)
		return false, err
	}
	f.files = f.files[:fit]
	return len(surplus) > 0, nil
}

func (f *folder) forget(gone file) {
	f.files = slices.DeleteFunc(f.files, func(e file) bool { return e == gone })
}

// replace removes some files, and then writes another.
func replace(old []file, path string, content []byte) error {
	for _, e := range old {
		if err := os.Remove(e.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := atomicfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, content)
}

// FolderName returns a label as the name of one folder that is not hidden.
func FolderName(label string) string {
	const maxLength = 200 // in bytes, which leaves room for the rest of a file's name
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, label)
	if !filepath.IsLocal(name) || name[0] == '.' {
		name = "_" + name
	}
	return strings.ToValidUTF8(name[:min(len(name), maxLength)], "")
}
