package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
)

// overlap is how much of a partial download is asked for again, to see that the server has the same file.
const overlap = 4 << 10

// Kept returns the start of a partial download that [Client.Resume] can build on. That ends at the first long run of
// zeros, which may be space that was only reserved, or a block that a crash kept from the disk. If the file itself
// has such zeros, more is fetched again, and nothing is wrong.
func Kept(partial *os.File) (*io.SectionReader, error) {
	hole := make([]byte, 1<<10) // longer than a tar file's padding
	buffer := make([]byte, 1<<20)
	var end int64
	for offset := int64(0); ; offset += int64(len(buffer)) {
		n, err := partial.ReadAt(buffer, offset)
		if err != nil && err != io.EOF {
			return nil, err
		}
		content, _, found := bytes.Cut(buffer[:n], hole)
		if content = bytes.TrimRight(content, "\x00"); len(content) > 0 {
			end = offset + int64(len(content))
		}
		if found || n < len(buffer) {
			return io.NewSectionReader(partial, 0, end), nil
		}
	}
}

// IsInterruption reports whether a download failed through no fault of the bytes that came.
func IsInterruption(ctx context.Context, err error) bool {
	_, refused := errors.AsType[*StatusError](err)
	return err != nil && (ctx.Err() != nil || refused || errors.Is(err, ErrOutage))
}

// WorthKeeping reports whether the partial file of a download that ended with err would shorten the next one.
func WorthKeeping(ctx context.Context, partial string, err error) bool {
	info, statErr := os.Stat(partial)
	return statErr == nil && info.Size() > overlap && IsInterruption(ctx, err)
}
