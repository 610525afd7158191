package launch

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLine is where a line that never ends is cut, to bound memory.
	maxLine = 64 << 20
	// maxMessage bounds the part of a rank's last line that its failure repeats.
	maxMessage = 2000
	// drainTime is how long to wait on a pipe that some process beyond reach still holds open.
	drainTime = time.Second
)

// An output writes one line at a time, so that those of different ranks never mix.
type output struct {
	mu             sync.Mutex
	stdout, stderr io.Writer
	err            error // of the first write to stdout that failed
}

// writeStdout writes a line that has its newline. After an error the job goes on, and writeError reports it.
func (o *output) writeStdout(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.stdout.Write(line); err != nil && o.err == nil {
		o.err = fmt.Errorf("cannot pass on the ranks' output: %w", err)
	}
}

// printStderr writes text and a newline.
func (o *output) printStderr(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = io.WriteString(o.stderr, text+"\n") // there is nowhere left to complain
}

// writeError returns an error if any standard output was lost.
func (o *output) writeError() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// A stream is a pipe from a rank, read line by line.
type stream struct {
	r, w     *os.File
	draining atomic.Bool   // the job has ended, so reads have a deadline
	done     chan struct{} // closed once the last line has been passed on
}

// newStream makes a pipe, and calls emit with each line from it, on a goroutine of its own.
// The caller must call closeWriter and then drain.
func newStream(emit func(line []byte)) (*stream, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{r: r, w: w, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		eachLine(s, emit)
	}()
	return s, nil
}

func (s *stream) Read(p []byte) (int, error) {
	if s.draining.Load() {
		s.setDeadline() // anew for each read, so that a slow consumer loses nothing
	}
	return s.r.Read(p)
}

// setDeadline bounds the next read, on systems whose pipes have deadlines.
func (s *stream) setDeadline() { _ = s.r.SetReadDeadline(time.Now().Add(drainTime)) }

// closeWriter closes this process's copy of the writing end, so that the pipe ends when the rank's copies do.
func (s *stream) closeWriter() { _ = s.w.Close() }

// drain passes on what is left in the pipe, and closes it.
func (s *stream) drain() {
	s.draining.Store(true)
	s.setDeadline()
	<-s.done
	_ = s.r.Close()
}

// eachLine calls emit with each line of r, until any error. Each ends in a newline, which is added to a last line
// that lacks one, and to the pieces of one longer than maxLine. Emit must not keep the slice.
func eachLine(r io.Reader, emit func(line []byte)) {
	lines := bufio.NewReader(r)
	var line []byte
	for {
		piece, err := lines.ReadSlice('\n')
		line = append(line, piece...)
		bufferFull := err == bufio.ErrBufferFull
		if bufferFull && len(line) < maxLine {
			continue
		}

		if len(line) > 0 {
			if err != nil {
				line = append(line, '\n')
			}
			emit(line)
		}
		if err != nil && !bufferFull {
			return
		}
		line = line[:0]
	}
}

// A lastMessage is the line of a rank's standard error that best says why it ended. That is the last one that is not
// blank, except after a Go crash, where it is the "panic:" or "fatal error:" line above the stack traces.
// It is safe for concurrent use.
type lastMessage struct {
	mu        sync.Mutex
	text      string
	crashLine string // the latest line that could begin a Go crash
	crashed   bool   // a stack trace has followed it, so text is final
}

func (m *lastMessage) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text
}

// update takes the next line of standard error.
func (m *lastMessage) update(line []byte) {
	text := strings.TrimSpace(string(line))
	text = text[strings.LastIndexByte(text, '\r')+1:] // what a terminal would show
	text = strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.crashed, text == "":
	case strings.HasPrefix(text, "panic: "), strings.HasPrefix(text, "fatal error: "):
		m.text = text
		m.crashLine = text
	case m.crashLine != "" && strings.HasPrefix(text, "goroutine "):
		m.text = m.crashLine
		m.crashed = true
	case strings.HasPrefix(text, "exit status ") && m.text != "": // added by go run
	default:
		m.text = text
	}
}
