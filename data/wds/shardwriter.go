package wds

import (
	"archive/tar"
	"bufio"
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
	buffer  *bufio.Writer // writes to file
	tar     *tar.Writer   // writes to the shardWriter itself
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

// Write hashes, counts and buffers the bytes that w.tar produces.
func (w *shardWriter) Write(p []byte) (int, error) {
	w.hash.Write(p)
	w.size += int64(len(p))
	return w.buffer.Write(p)
}

func (w *shardWriter) writeSample(s *Sample) error {
	for _, f := range s.Fields {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: s.Key + "." + f.Name, Size: int64(len(f.Data)), Mode: 0o644}
		if err := w.tar.WriteHeader(header); err != nil {
			return err
		}
		if _, err := w.tar.Write(f.Data); err != nil {
			return err
		}
	}
	w.samples++
	return w.tar.Flush() // writes the padding, so that w.size is exact
}

// close finishes the file, and returns its entry for an index in the same folder. It closes the file even if it fails.
func (w *shardWriter) close() (entry, error) {
	if err := w.finish(); err != nil {
		w.file.Close()
		return entry{}, err
	}
	if err := w.file.Close(); err != nil {
		return entry{}, err
	}
	return entry{
		URL:     filepath.Base(w.file.Name()),
		Samples: w.samples,
		Size:    w.size,
		MD5:     hex.EncodeToString(w.hash.Sum(nil)),
	}, nil
}

// finish writes the end marker, and syncs the file.
func (w *shardWriter) finish() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	return w.file.Sync()
}

// memberSize returns the most bytes that a file with a name and a size takes in a shard.
func memberSize(name string, size int) int64 {
	blocksFor := func(bytes int) int64 { return (int64(bytes) + blockSize - 1) / blockSize }
	blocks := 1 + blocksFor(size)

	// A name that does not suit the header takes a pax header and a record.
	notASCII := strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
	if len(name) > nameLen || notASCII {
		blocks += 1 + blocksFor(len("9999 path=\n")+len(name))
	}
	return blocks * blockSize
}
