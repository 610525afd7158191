package npy

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/internal/sized"
)

// An archive is a zip file with a member NAME.npy for each array.
const memberSuffix = ".npy"

// unpackAllowance is the bytes that an archive may unpack to, beyond its size. Deflate shrinks zeros a thousandfold.
const unpackAllowance = 2 << 30

// ReadArchiveFile returns the arrays, by name, in a .npz file from numpy.savez or numpy.savez_compressed.
// They may take 2 GiB more than the file does.
func ReadArchiveFile(path string) (map[string]tensor.Tensor, error) {
	return sized.ReadFile(path, func(f *os.File, size int64) (map[string]tensor.Tensor, error) {
		return readArchive(f, size)
	})
}

func readArchive(r io.ReaderAt, size int64) (map[string]tensor.Tensor, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // paths are harmless, since nothing is extracted
		return nil, fmt.Errorf("not an archive from numpy.savez, or a truncated one: %w", err)
	}

	room := uint64(size) + unpackAllowance
	for _, member := range archive.File {
		if member.UncompressedSize64 > room {
			return nil, fmt.Errorf("an archive may unpack to %d GiB more than its size", unpackAllowance>>30)
		}
		room -= member.UncompressedSize64
	}

	arrays := map[string]tensor.Tensor{}
	for _, member := range archive.File {
		name := strings.TrimSuffix(member.Name, memberSuffix)
		if _, taken := arrays[name]; taken {
			return nil, fmt.Errorf("two arrays are named %.80q", name)
		}
		arrays[name], err = readMember(member)
		if err != nil {
			return nil, fmt.Errorf("array %.80q: %w", name, err)
		}
	}
	return arrays, nil
}

func readMember(member *zip.File) (tensor.Tensor, error) {
	r, err := member.Open()
	if err != nil {
		return tensor.Tensor{}, err
	}
	defer r.Close()
	array, err := Read(r)
	if err != nil {
		return tensor.Tensor{}, err
	}
	_, err = io.Copy(io.Discard, r) // the checksum is compared at the end
	return array, err
}

// WriteArchiveFile writes arrays as numpy.savez does. The file appears whole or not at all, and the same arrays always
// give the same bytes.
func WriteArchiveFile(path string, arrays map[string]tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return writeArchive(w, arrays) })
}

func writeArchive(w io.Writer, arrays map[string]tensor.Tensor) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + memberSuffix, Method: zip.Store})
		if err != nil {
			return err
		}
		if err := Write(member, arrays[name]); err != nil {
			return fmt.Errorf("array %.80q: %w", name, err)
		}
	}
	return archive.Close()
}
