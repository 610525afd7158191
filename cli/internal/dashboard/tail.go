package dashboard

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
)

const (
	maxLine    = 1 << 20 // in bytes; a longer line is skipped
	recentSize = 512     // the most bytes in tail.recent
)

// A summary accumulates the lines of a log file, in far less memory than the file takes: it is a run or a search.
type summary interface {
	// add takes in the next line, and reports whether it could be parsed.
	add(line []byte) (ok bool)
	// view returns what the page shows, to be encoded as JSON. It shares no memory that add modifies.
	view(query, folder) any
}

// A folder is that of a log file.
type folder struct {
	*shelf
	dir   string
	inUse bool // whether a process is writing to it
}

// A tail follows a file of JSON lines, as tail -F does, and feeds them to a summary.
// If the file is truncated, rewritten or replaced, it starts again. It is safe for concurrent use.
type tail struct {
	path       string
	newSummary func() summary

	mu      sync.Mutex
	summary summary
	file    fs.FileInfo // to tell whether the file has been replaced
	offset  int64       // just after the last whole line that was read
	recent  []byte      // the bytes just before offset, to tell whether the file has been rewritten in place
	skipped int         // lines that were damaged or too long
}

// A snapshot is what a tail has read so far, as the API returns it.
type snapshot struct {
	Data     any     `json:"data"` // the summary's view
	Offset   int64   `json:"offset"`
	Progress float64 `json:"progress"` // below 1 if there is more to read
	Skipped  int     `json:"skipped"`
	Problem  string  `json:"problem,omitempty"`
}

// read takes in the lines that are new, until the deadline, and returns the result.
func (t *tail) read(q query, s *shelf, deadline time.Time) snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.summary == nil {
		t.summary = t.newSummary()
	}
	// The lock is looked at first, so that a writer which has let go of it has no lines left unread.
	f := folder{shelf: s, dir: filepath.Dir(t.path)}
	f.inUse = atomicfile.InUse(f.dir)
	progress, err := t.catchUp(deadline)
	f.inUse = f.inUse || progress < 1 // until the end is read, what has not ended is not known to be interrupted
	snap := snapshot{Data: t.summary.view(q, f), Offset: t.offset, Progress: progress, Skipped: t.skipped}
	if err != nil {
		snap.Problem = err.Error()
	}
	return snap
}

// catchUp reads lines until the end of the file or the deadline. It returns the fraction of the file that has been
// read, or 1 if reading on at once would bring no more.
func (t *tail) catchUp(deadline time.Time) (progress float64, err error) {
	f, err := os.Open(t.path)
	if err != nil {
		return 1, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return 1, err
	}
	if !os.SameFile(info, t.file) || t.rewritten(f) {
		t.restart(info)
	}

	unread := info.Size() - t.offset
	bufferSize := int(min(unread+1, maxLine))
	lines := bufio.NewReaderSize(io.NewSectionReader(f, t.offset, unread), bufferSize)
	for {
		err := t.readLine(lines)
		if errors.Is(err, io.EOF) { // a line that is still being written is left until it is whole
			return 1, nil
		}
		if err != nil {
			return 1, err
		}
		if time.Now().After(deadline) {
			return float64(t.offset) / float64(info.Size()), nil
		}
	}
}

// rewritten reports whether the bytes that were read last are no longer where they were.
func (t *tail) rewritten(f *os.File) bool {
	current := make([]byte, len(t.recent))
	n, _ := f.ReadAt(current, t.offset-int64(len(current))) // a short read counts as a change
	return !bytes.Equal(current[:n], t.recent)
}

// restart forgets all that has been read, to follow a file from its beginning.
func (t *tail) restart(file fs.FileInfo) {
	t.summary = t.newSummary()
	t.file = file
	t.offset = 0
	t.recent = nil
	t.skipped = 0
}

// readLine takes in one whole line. After an error, such as io.EOF within a line, the tail is unchanged.
func (t *tail) readLine(lines *bufio.Reader) error {
	dropped := 0 // the bytes at the start of a line that is too long for the buffer
	line, err := lines.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) {
		dropped += len(line)
		line, err = lines.ReadSlice('\n')
	}
	if err != nil {
		return err
	}

	if dropped > 0 {
		t.skipped++
		t.recent = nil // those bytes are not adjacent to the end of this line
	} else if len(bytes.TrimSpace(line)) > 0 {
		if ok := t.summary.add(line); !ok {
			t.skipped++
		}
	}

	t.offset += int64(dropped + len(line))
	t.recent = append(t.recent, line...)
	if excess := len(t.recent) - recentSize; excess > 0 {
		t.recent = t.recent[excess:]
	}
	return nil
}
