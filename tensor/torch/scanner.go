package torch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// A scanner reads opcodes and their operands. It keeps its first error, after which it reads only zeros.
type scanner struct {
	r      *bufio.Reader
	offset int64
	err    error
}

func (s *scanner) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("truncated: the pickle ends early")
	}
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) damaged(format string, args ...any) {
	s.fail(fmt.Errorf("damaged pickle: %s, at byte %d", fmt.Sprintf(format, args...), s.offset))
}

func (s *scanner) exceeded(limit int, what string) {
	s.fail(fmt.Errorf("the pickle is over the limit of %d %s; %s", limit, what, saveStateDict))
}

func (s *scanner) skip(n uint64) {
	if n > uint64(maxPickle-s.offset) {
		s.exceeded(maxPickle, "bytes")
	}
	if s.err == nil {
		skipped, err := s.r.Discard(int(n))
		s.offset += int64(skipped)
		s.fail(err)
	}
}

// next returns n bytes, which last until the next read, or nil. They must fit in the buffer.
func (s *scanner) next(n uint64) []byte {
	b, err := s.r.Peek(int(n))
	s.fail(err)
	if s.skip(n); s.err != nil {
		return nil
	}
	return b
}

// uint reads a little-endian number of up to 8 bytes.
func (s *scanner) uint(size uint64) (n uint64) {
	for i, b := range s.next(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// int reads a number in two's complement.
func (s *scanner) int(size uint64) any {
	if size > strconv.IntSize/8 {
		return s.inert(size)
	}
	unused := 64 - 8*size
	return int(int64(s.uint(size)<<unused) >> unused)
}

// decimal reads the text in which Python 2 writes a number that needs over 32 bits.
func (s *scanner) decimal() any {
	if n, err := strconv.Atoi(s.line()); err == nil {
		return n
	}
	return inert{}
}

func (s *scanner) string(size uint64) any {
	if size > maxString {
		return s.inert(size)
	}
	return string(s.next(size))
}

func (s *scanner) inert(size uint64) any {
	s.skip(size)
	return inert{}
}

func (s *scanner) line() string {
	var line []byte
	for s.err == nil {
		switch b := byte(s.uint(1)); {
		case b == '\n':
			return string(line)
		case len(line) == maxString:
			s.damaged("a name has no end")
		default:
			line = append(line, b)
		}
	}
	return ""
}
