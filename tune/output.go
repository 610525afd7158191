package tune

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	maxLine   = 1 << 20 // beyond which a line is not a report
	lastLines = 5       // of a failed trial's output, which its reason repeats
	lastWidth = 300
)

// An output takes what a job prints, and never makes it wait.
type output struct {
	log    io.Writer
	metric string

	mu      sync.Mutex
	changed sync.Cond
	streams []*stream
	last    []string
	step    float64 // the greatest that a report has given
	pending []float64
	ended   bool
	err     error
}

func newOutput(log io.Writer, metric string) *output {
	o := &output{log: log, metric: metric, step: math.Inf(-1)}
	o.changed.L = &o.mu
	return o
}

type stream struct {
	*output
	reports bool
	line    []byte
}

func (o *output) stream(reports bool) io.Writer {
	o.streams = append(o.streams, &stream{output: o, reports: reports})
	return o.streams[len(o.streams)-1]
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.log.Write(p) // if the disk is full, the journal will say so
	for rest := p; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		if s.line = append(s.line, rest[:min(end, maxLine-len(s.line))]...); end < len(rest) {
			s.endLine()
			end++
		}
		rest = rest[end:]
	}
	return len(p), nil
}

func (s *stream) endLine() {
	line := bytes.TrimSpace(s.line)
	if s.line = s.line[:0]; len(line) == 0 {
		return
	}
	s.last = append(s.last[max(len(s.last)+1-lastLines, 0):], strings.ToValidUTF8(string(line[:min(len(line), lastWidth)]), ""))
	if score, step, ok := parseReport(line, s.metric); ok && s.reports && !(step <= s.step) {
		if s.pending = append(s.pending, score); !math.IsNaN(step) {
			s.step = step
		}
		s.changed.Broadcast()
	}
}

// tokens matches strings, and the words that Python writes for numbers that JSON lacks.
var tokens = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// parseReport returns NaN for a score that is null or not a number, and for a step that is not there.
func parseReport(line []byte, metric string) (score, step float64, ok bool) {
	if line = bytes.TrimPrefix(line, []byte("\ufeff")); !bytes.HasPrefix(line, []byte("{")) {
		return 0, 0, false
	}
	var object map[string]json.RawMessage
	if !json.Valid(line) {
		line = tokens.ReplaceAllFunc(line, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return slices.Concat([]byte(`"`), token, []byte(`"`))
		})
	}
	if json.Unmarshal(line, &object) != nil || object[metric] == nil {
		return 0, 0, false
	}
	value := func(key string) float64 {
		if x, err := strconv.ParseFloat(string(bytes.Trim(object[key], `"`)), 64); err == nil || math.IsInf(x, 0) {
			return x
		}
		return math.NaN()
	}
	return value(metric), value("step"), true
}

func (o *output) end(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.streams {
		s.endLine()
	}
	o.ended, o.err = true, err
	o.changed.Broadcast()
}

// scores yields each report, until the job has ended.
func (o *output) scores(yield func(float64) bool) {
	for {
		o.mu.Lock()
		for len(o.pending) == 0 && !o.ended {
			o.changed.Wait()
		}
		batch := o.pending
		o.pending = nil
		if o.mu.Unlock(); len(batch) == 0 {
			return
		}
		for _, score := range batch {
			if !yield(score) {
				return
			}
		}
	}
}

func (o *output) lastWords() string {
	if len(o.last) == 0 {
		return ""
	}
	return "; its last output: " + strings.Join(o.last, " | ")
}
