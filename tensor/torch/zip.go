package torch

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

func isZip(head []byte) bool { return bytes.HasPrefix(head, []byte("PK\x03\x04")) }

// openZip opens the format of PyTorch 1.6 and later: a folder with data.pkl, and data/KEY for each storage.
func openZip(r *io.SectionReader) (*checkpoint, error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // we write no files
		return nil, fmt.Errorf("truncated or damaged: cannot read the directory at the end of the archive: %w", err)
	}
	records := recordsOf(archive)
	switch {
	case records == nil:
		return nil, errors.New("not a PyTorch checkpoint: it is a zip archive with no data.pkl")
	case records["constants.pkl"] != nil:
		return nil, errors.New("it is a TorchScript archive; load it with torch.jit.load, and " + saveStateDict)
	}

	c := &checkpoint{storages: map[string]storage{}}
	for name, f := range records {
		if key, ok := strings.CutPrefix(name, "data/"); ok {
			c.storages[key] = storage{f.UncompressedSize64, f.CompressedSize64, func(dst []byte) error { return readRecord(f, dst) }}
		}
	}
	if f := records["byteorder"]; f != nil {
		order := make([]byte, min(f.UncompressedSize64, 16))
		if err := readRecord(f, order); err != nil {
			return nil, err
		}
		if c.bigEndian = string(order) == "big"; !c.bigEndian && string(order) != "little" {
			return nil, fmt.Errorf("damaged: the byte order is %q", order)
		}
	}
	c.root, err = unpickleRecord(records["data.pkl"])
	return c, err
}

// recordsOf returns the files by their paths from the folder that holds data.pkl, or nil if none does.
func recordsOf(archive *zip.Reader) map[string]*zip.File {
	for _, pickle := range archive.File {
		folder, ok := strings.CutSuffix(pickle.Name, "data.pkl")
		if !ok || strings.IndexByte(folder, '/') != len(folder)-1 {
			continue
		}
		records := map[string]*zip.File{}
		for _, f := range archive.File {
			if name, ok := strings.CutPrefix(f.Name, folder); ok {
				records[name] = f
			}
		}
		return records
	}
	return nil
}

func unpickleRecord(f *zip.File) (any, error) {
	r, err := f.Open()
	if err != nil {
		return nil, recordError(f, err)
	}
	defer r.Close()
	u := newUnpickler(r)
	root, err := u.load()
	if err != nil {
		return nil, err
	}
	return root, checkEnd(f, u.r)
}

// readRecord fills dst with the whole of f.
func readRecord(f *zip.File, dst []byte) error {
	r, err := f.Open()
	if err != nil {
		return recordError(f, err)
	}
	defer r.Close()
	if _, err := io.ReadFull(r, dst); err != nil {
		return recordError(f, err)
	}
	return checkEnd(f, r)
}

// checkEnd reads past the end of a record, which is when its checksum is compared.
func checkEnd(f *zip.File, r io.Reader) error {
	_, err := io.ReadFull(r, make([]byte, 1))
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, zip.ErrChecksum) && f.CRC32 == 0: // PyTorch can be told to write none
		return nil
	case err == nil:
		err = errors.New("it is too long")
	}
	return recordError(f, err)
}

func recordError(f *zip.File, err error) error {
	return fmt.Errorf("damaged or unreadable record %q: %w", f.Name, err)
}
