// Package testkit holds what the tests of several packages share.
package testkit

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"image"
	"image/png"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data"
)

// Must returns v, and panics if there is an error.
func Must[T any](v T, err error) T {
	OK(err)
	return v
}

// OK panics if there is an error.
func OK(err error) {
	if err != nil {
		panic(err)
	}
}

// Err returns the error of a call that also returns a value.
func Err[T any](_ T, err error) error { return err }

// WantError checks that there is an error, and that its text holds each part.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("got no error, want one with %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("got error %q, want one with %q", err, part)
		}
	}
}

// Eventually polls a condition until it holds. It fails the test after 30 seconds, a limit that only ends a hang.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// WriteFile writes a file and the folders above it, and returns its path.
func WriteFile(path string, content []byte) string {
	OK(os.MkdirAll(filepath.Dir(path), 0o777))
	OK(os.WriteFile(path, content, 0o666))
	return path
}

// Gzip compresses content.
func Gzip(content []byte) []byte {
	var out bytes.Buffer
	w := Must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	Must(w.Write(content))
	OK(w.Close())
	return out.Bytes()
}

// IDX returns an IDX file of bytes.
func IDX(values []byte, shape ...int) []byte {
	file := []byte{0, 0, 8, byte(len(shape))} // 8 is the type of unsigned bytes
	for _, n := range shape {
		file = binary.BigEndian.AppendUint32(file, uint32(n))
	}
	return append(file, values...)
}

// Stripes is a dataset of that many noisy 28×28 images. The place of a bright stripe gives one of ten classes.
// A longer one begins with the images of a shorter one.
type Stripes int

// Len implements [data.Dataset].
func (s Stripes) Len() int { return int(s) }

// Read implements [data.Dataset].
func (Stripes) Read(_ context.Context, i int, dst *data.Example) error {
	var r rand.PCG
	r.Seed(uint64(i), 1)
	dst.Label = int(r.Uint64() % 10)
	dst.Image.Reset(28, 28, 1)
	for p := range dst.Image.Pix {
		dst.Image.Pix[p] = byte(r.Uint64() % 100)
		y, x := p/28, p%28
		if y/5 == dst.Label%5 && x/14 == dst.Label/5 { // one of five bands, in the left half or the right
			dst.Image.Pix[p] += 150
		}
	}
	return nil
}

// WriteIDX writes the images to a folder, as both splits, and returns the folder.
// If relabel is not nil, it gives each row's label.
func (s Stripes) WriteIDX(dir string, relabel func(row, label int) int) string {
	var pix, labels []byte
	var e data.Example
	for row := range s.Len() {
		OK(s.Read(context.Background(), row, &e))
		if relabel != nil {
			e.Label = relabel(row, e.Label)
		}
		pix = append(pix, e.Image.Pix...)
		labels = append(labels, byte(e.Label))
	}
	for _, split := range []string{"train", "t10k"} {
		WriteFile(filepath.Join(dir, split+"-images-idx3-ubyte"), IDX(pix, s.Len(), 28, 28))
		WriteFile(filepath.Join(dir, split+"-labels-idx1-ubyte"), IDX(labels, s.Len()))
	}
	return dir
}

// PNG returns one image as a file.
func (s Stripes) PNG(row int) []byte {
	var e data.Example
	var file bytes.Buffer
	OK(s.Read(context.Background(), row, &e))
	OK(png.Encode(&file, &image.Gray{Pix: e.Image.Pix, Stride: 28, Rect: image.Rect(0, 0, 28, 28)}))
	return file.Bytes()
}
