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
	err            error
}

func (o *output) line(b []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := o.stdout.Write(b); err != nil && o.err == nil {
		o.err = fmt.Errorf("cannot pass on the ranks' output: %w", err)
	}
}

func (o *output) note(text string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = io.WriteString(o.stderr, text+"\n") // there is nowhere left to complain
}

func (o *output) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}

// A stream is a pipe from a rank, read line by line.
type stream struct {
	r, w     *os.File
	draining atomic.Bool
	done     chan struct{}
}

// newStream calls emit with each line, which always ends in a newline.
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
		s.hurry() // anew for each read, so that a slow consumer loses nothing
	}
	return s.r.Read(p)
}

// hurry bounds the next read, where pipes have deadlines.
func (s *stream) hurry() { _ = s.r.SetReadDeadline(time.Now().Add(drainTime)) }

// handedOver closes this process's copy of the writing end.
func (s *stream) handedOver() {
	if s != nil {
		_ = s.w.Close()
	}
}

func (s *stream) drain() {
	if s != nil {
		s.draining.Store(true)
		s.hurry()
		<-s.done
		_ = s.r.Close()
	}
}

func eachLine(r io.Reader, emit func(line []byte)) {
	lines := bufio.NewReader(r)
	var line []byte
	for {
		piece, err := lines.ReadSlice('\n')
		line = append(line, piece...)
		if err == bufio.ErrBufferFull && len(line) < maxLine {
			continue
		}
		if err != nil && len(line) > 0 {
			line = append(line, '\n')
		}
		if len(line) > 0 {
			emit(line)
		}
		if line = line[:0]; err != nil && err != bufio.ErrBufferFull {
			return
		}
	}
}

// A lastMessage is the line of a rank's standard error that best says why it ended.
type lastMessage struct {
	mu      sync.Mutex
	text    string
	head    string // of a Go crash, if stacks follow
	inStack bool
}

func (m *lastMessage) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text
}

func (m *lastMessage) see(line []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	text := strings.TrimSpace(string(line))
	text = text[strings.LastIndexByte(text, '\r')+1:] // what a terminal would show
	text = strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
	switch {
	case m.inStack, text == "":
	case strings.HasPrefix(text, "panic: "), strings.HasPrefix(text, "fatal error: "):
		m.text, m.head = text, text
	case m.head != "" && strings.HasPrefix(text, "goroutine "):
		m.text, m.inStack = m.head, true
	case strings.HasPrefix(text, "exit status ") && m.text != "": // added by go run
	default:
		m.text = text
	}
}
