package wds

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"strings"
	"unicode"
)

const shardPattern = "shard-%06d.tar"

func shardName(number int) string { return fmt.Sprintf(shardPattern, number) }

// shardNumber undoes shardName. It returns -1 for any other name.
func shardNumber(name string) (number int) {
	if _, err := fmt.Sscanf(name, shardPattern, &number); err != nil {
		return -1
	}
	return number
}

// A shardWriter writes one tar file. Headers carry no time or owner, so the same samples give the same bytes.
type shardWriter struct {
	file    *os.File
	buffer  *bufio.Writer
	tar     *tar.Writer
	hash    hash.Hash
	samples int
	size    int64
}

func createShard(path string) (*shardWriter, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	w := &shardWriter{file: file, buffer: bufio.NewWriterSize(file, 256<<10), hash: md5.New()}
	w.tar = tar.NewWriter(w)
	return w, nil
}

// Write takes the bytes of the tar file.
func (w *shardWriter) Write(p []byte) (int, error) {
	w.hash.Write(p)
	w.size += int64(len(p))
	return w.buffer.Write(p)
}

func (w *shardWriter) write(s *Sample) error {
	for _, f := range s.Fields {
		if err := w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: s.Key + "." + f.Name, Size: int64(len(f.Data)), Mode: 0o644}); err != nil {
			return err
		}
		if _, err := w.tar.Write(f.Data); err != nil {
			return err
		}
	}
	w.samples++
	return w.tar.Flush()
}

func (w *shardWriter) close() (entry, error) {
	err := cmp.Or(w.tar.Close(), w.buffer.Flush(), w.file.Sync(), w.file.Close())
	return entry{filepath.Base(w.file.Name()), w.samples, w.size, hex.EncodeToString(w.hash.Sum(nil))}, err
}

// memberSize returns the most bytes that a file takes in a shard.
func memberSize(name string, size int) int64 {
	blocks := func(n int) int64 { return (int64(n) + blockSize - 1) / blockSize }
	n := 1 + blocks(size)
	if len(name) > 100 || strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
		n += 1 + blocks(len("9999 path=\n")+len(name)) // a pax record
	}
	return n * blockSize
}
