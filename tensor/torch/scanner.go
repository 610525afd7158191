package torch

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// A scanner reads a pickle's opcodes and their arguments. It keeps its first error and yields zeros from then on, so
// a caller may read several things and check err once.
type scanner struct {
	r      *bufio.Reader
	offset int64 // the bytes consumed so far
	err    error
}

// fail records err, unless there is an error already.
func (s *scanner) fail(err error) {
	if s.err != nil {
		return
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("truncated: the pickle ends early")
	}
	s.err = err
}

// failDamaged records that the pickle is malformed.
func (s *scanner) failDamaged(format string, args ...any) {
	s.fail(fmt.Errorf("damaged pickle: %s, at byte %d", fmt.Sprintf(format, args...), s.offset))
}

// failOverLimit records that the pickle has more than limit of something.
func (s *scanner) failOverLimit(limit int, what string) {
	s.fail(fmt.Errorf("the pickle is over the limit of %d %s; %s", limit, what, adviceSaveStateDict))
}

// skip consumes n bytes. Every read goes through it, so it enforces maxPickleSize.
func (s *scanner) skip(n uint64) {
	if n > uint64(maxPickleSize-s.offset) {
		s.failOverLimit(maxPickleSize, "bytes")
	}
	if s.err != nil {
		return
	}
	skipped, err := s.r.Discard(int(n))
	s.offset += int64(skipped)
	if err != nil {
		s.fail(err)
	}
}

// next consumes and returns n bytes, or nil after a failure. They must fit in the reader's buffer, and are valid only
// until the next read.
func (s *scanner) next(n uint64) []byte {
	b, err := s.r.Peek(int(n))
	if err != nil {
		s.fail(err)
	}
	s.skip(n)
	if s.err != nil {
		return nil
	}
	return b
}

// uint reads a little-endian number of up to 8 bytes.
func (s *scanner) uint(size uint64) uint64 {
	var n uint64
	for i, b := range s.next(size) {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// int reads a little-endian number in two's complement. It returns an int, or an opaque if the size is too large.
func (s *scanner) int(size uint64) any {
	if size > strconv.IntSize/8 {
		return s.opaque(size)
	}
	unusedBits := 64 - 8*size
	signExtended := int64(s.uint(size)<<unusedBits) >> unusedBits
	return int(signExtended)
}

// decimal reads the line of text in which Python 2 writes a number that needs over 32 bits. It returns an int, or an
// opaque if the text is not one.
func (s *scanner) decimal() any {
	n, err := strconv.Atoi(s.line())
	if err != nil {
		return opaque{}
	}
	return n
}

// string reads size bytes. It returns a string, or an opaque if they are over maxStringSize.
func (s *scanner) string(size uint64) any {
	if size > maxStringSize {
		return s.opaque(size)
	}
	return string(s.next(size))
}

// opaque skips a value of size bytes.
func (s *scanner) opaque(size uint64) any {
	s.skip(size)
	return opaque{}
}

// line reads through the next newline, and returns what came before it.
func (s *scanner) line() string {
	var line []byte
	for s.err == nil {
		switch b := byte(s.uint(1)); {
		case b == '\n':
			return string(line)
		case len(line) == maxStringSize:
			s.failDamaged("a name has no end")
		default:
			line = append(line, b)
		}
	}
	return ""
}
