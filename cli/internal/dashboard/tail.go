package dashboard

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strconv"
	"sync"
	"time"
)

const (
	maxLine  = 1 << 20 // a longer line is skipped
	markSize = 512
)

// A reader sums up the lines of a file.
type reader interface {
	add(line []byte) (ok bool)
	view(query) any // which shares nothing that add changes
}

// A source follows a file of JSON lines, which may grow, be cut short or be replaced.
type source struct {
	path string
	new  func() reader

	mu      sync.Mutex
	reader  reader
	file    fs.FileInfo
	offset  int64  // just after the last whole line that was read
	mark    []byte // the bytes before the offset: if they change, the file was rewritten
	skipped int
}

// A snapshot is what a source has read so far.
type snapshot struct {
	Data     any     `json:"data"`
	Offset   int64   `json:"offset"`
	Progress float64 `json:"progress"` // below 1 if there is more to read
	Skipped  int     `json:"skipped"`  // damaged lines
	Problem  string  `json:"problem,omitempty"`
}

// read takes in the lines that are new, until the deadline.
func (s *source) read(q query, deadline time.Time) snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reader == nil {
		s.reader = s.new()
	}
	progress, err := s.follow(deadline)
	snap := snapshot{Data: s.reader.view(q), Offset: s.offset, Progress: progress, Skipped: s.skipped}
	if err != nil {
		snap.Problem = err.Error()
	}
	return snap
}

func (s *source) follow(deadline time.Time) (progress float64, err error) {
	f, err := os.Open(s.path)
	if err != nil {
		return 1, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return 1, err
	}
	if !os.SameFile(info, s.file) || !s.unchanged(f) {
		s.reader, s.file, s.offset, s.mark, s.skipped = s.new(), info, 0, nil, 0
	}

	rest := info.Size() - s.offset
	lines := bufio.NewReaderSize(io.NewSectionReader(f, s.offset, rest), int(min(rest+1, maxLine)))
	for length := 0; ; {
		line, err := lines.ReadSlice('\n')
		length += len(line)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF): // a torn line is left until it is whole
			return 1, nil
		case err != nil:
			return 1, err
		case length > len(line) || len(bytes.TrimSpace(line)) > 0 && !s.reader.add(line):
			s.skipped++
		}
		if length > len(line) {
			s.mark = nil
		}
		s.mark = append(s.mark, line...)
		s.mark = s.mark[max(len(s.mark)-markSize, 0):]
		s.offset, length = s.offset+int64(length), 0
		if time.Now().After(deadline) {
			return float64(s.offset) / float64(info.Size()), nil
		}
	}
}

// unchanged reports whether the file still has the mark.
func (s *source) unchanged(f *os.File) bool {
	now := make([]byte, len(s.mark))
	n, _ := f.ReadAt(now, s.offset-int64(len(now))) // a short read is a change
	return bytes.Equal(now[:n], s.mark)
}

// decode parses a line. It passes over any value of an unexpected type, which a later Gaggle may have written.
func decode(line []byte, into any) bool {
	err := json.Unmarshal(line, into)
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return err == nil || ok && mismatch.Field != ""
}

// A number is a JSON value that counts only if it is a finite number.
type number struct {
	value  float64
	finite bool
}

func (n *number) UnmarshalJSON(text []byte) error {
	v, err := strconv.ParseFloat(string(text), 64)
	*n = number{v, err == nil && !math.IsInf(v, 0) && !math.IsNaN(v)}
	return nil
}

func (n number) MarshalJSON() ([]byte, error) {
	if !n.finite {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, n.value, 'g', -1, 64), nil
}
