package torch

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
)

// zipMagic is the signature of a zip archive's first local file header.
const zipMagic = "PK\x03\x04"

// PyTorch calls the files in its archives records. These are their paths within the archive's one folder.
const (
	pickleRecord        = "data.pkl"
	byteOrderRecord     = "byteorder"     // "little" or "big"; older files lack it
	constantsRecord     = "constants.pkl" // only TorchScript has it
	storageRecordPrefix = "data/"         // followed by a storage's key
)

// isZip reports whether a file that begins with head is a zip archive.
func isZip(head []byte) bool { return bytes.HasPrefix(head, []byte(zipMagic)) }

// openZip opens the format of PyTorch 1.6 and later: a zip archive with one pickle, and a record for each storage.
func openZip(r *io.SectionReader) (*checkpoint, error) {
	archive, err := zip.NewReader(r, r.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // paths are harmless, since nothing is extracted
		return nil, fmt.Errorf("truncated or damaged: cannot read the directory at the end of the archive: %w", err)
	}
	records := findRecords(archive)
	if records == nil {
		return nil, errors.New("not a PyTorch checkpoint: it is a zip archive with no data.pkl")
	}
	if records[constantsRecord] != nil {
		return nil, errors.New("it is a TorchScript archive; load it with torch.jit.load, and " + adviceSaveStateDict)
	}

	c := &checkpoint{storages: map[string]storage{}}
	for name, f := range records {
		if key, ok := strings.CutPrefix(name, storageRecordPrefix); ok {
			c.storages[key] = storage{
				size:           f.UncompressedSize64,
				compressedSize: f.CompressedSize64,
				read:           func(dst []byte) error { return readRecord(f, dst) },
			}
		}
	}
	if f := records[byteOrderRecord]; f != nil {
		c.bigEndian, err = readByteOrder(f)
		if err != nil {
			return nil, err
		}
	}
	c.root, err = unpickleRecord(records[pickleRecord])
	if err != nil {
		return nil, err
	}
	return c, nil
}

// findRecords returns the files by their paths from the folder that holds data.pkl, or nil if none does. That is a
// top-level folder of any name, or the archive's root.
func findRecords(archive *zip.Reader) map[string]*zip.File {
	for _, pickle := range archive.File {
		folder, ok := strings.CutSuffix(pickle.Name, pickleRecord)
		if !ok || strings.IndexByte(folder, '/') != len(folder)-1 { // folder must be "NAME/" or ""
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

// readByteOrder reads the record that gives the byte order of the storages.
func readByteOrder(f *zip.File) (bigEndian bool, err error) {
	const maxSize = 16
	order := make([]byte, min(f.UncompressedSize64, maxSize))
	if err := readRecord(f, order); err != nil {
		return false, err
	}
	switch string(order) {
	case "little":
		return false, nil
	case "big":
		return true, nil
	}
	return false, fmt.Errorf("damaged: the byte order is %q", order)
}

// unpickleRecord returns the value of the pickle that is the whole of f.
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

// checkEnd checks that nothing is left in r, the reader of f. Reaching the end also verifies the record's checksum.
func checkEnd(f *zip.File, r io.Reader) error {
	_, err := io.ReadFull(r, make([]byte, 1))
	switch {
	case err == nil:
		return recordError(f, errors.New("it is too long"))
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, zip.ErrChecksum) && f.CRC32 == 0: // PyTorch can be told to write no checksums
		return nil
	}
	return recordError(f, err)
}

// recordError adds a record's name to an error in reading it.
func recordError(f *zip.File, err error) error {
	return fmt.Errorf("damaged or unreadable record %q: %w", f.Name, err)
}
