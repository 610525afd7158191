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
	maxLine   = 1 << 20 // bytes of a line that are kept; a longer one is not a report
	tailLines = 5       // lines of a failed trial's output that its reason repeats
	tailWidth = 300     // bytes of each of those
)

// An output takes what a job prints: it logs it, finds the reports in it, and keeps its last lines.
// Scores are queued without bound, so the job never waits for its trial, even while that waits for others.
type output struct {
	log    io.Writer
	metric string

	mu       sync.Mutex // guards the rest, and the streams' lines
	changed  sync.Cond  // signals a new score, or the end
	streams  []*stream
	recent   []string  // the last lines that were not blank
	lastStep float64   // the greatest "step" that a report has given
	pending  []float64 // scores that have yet to be yielded
	ended    bool
	err      error // the job's, once it has ended
}

func newOutput(log io.Writer, metric string) *output {
	o := &output{log: log, metric: metric, lastStep: math.Inf(-1)}
	o.changed.L = &o.mu
	return o
}

// A stream is the standard output or the standard error of a job.
type stream struct {
	out        *output
	hasReports bool   // whether its lines may be reports
	line       []byte // so far
}

// newStream adds a stream. It must be called before the job starts.
func (o *output) newStream(hasReports bool) io.Writer {
	s := &stream{out: o, hasReports: hasReports}
	o.streams = append(o.streams, s)
	return s
}

// Write splits p into lines. A carriage return ends one too, since a report may follow a progress bar.
func (s *stream) Write(p []byte) (int, error) {
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	_, _ = s.out.log.Write(p) // if the disk is full, the journal will say so
	for rest := p; ; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			s.extendLine(rest)
			return len(p), nil
		}
		s.extendLine(rest[:end])
		s.endLine()
		rest = rest[end+1:]
	}
}

// extendLine adds as much of p to the line as maxLine allows.
func (s *stream) extendLine(p []byte) {
	room := maxLine - len(s.line)
	s.line = append(s.line, p[:min(len(p), room)]...)
}

// endLine passes the line to the output, and begins another.
func (s *stream) endLine() {
	line := bytes.TrimSpace(s.line)
	s.line = s.line[:0]
	if len(line) == 0 {
		return
	}
	s.out.addToTail(line)
	if s.hasReports {
		s.out.queueReport(line)
	}
}

func (o *output) addToTail(line []byte) {
	if len(o.recent) == tailLines {
		o.recent = o.recent[1:]
	}
	line = line[:min(len(line), tailWidth)]
	o.recent = append(o.recent, strings.ToValidUTF8(string(line), ""))
}

// queueReport queues the score in a line, if that is a report, and has no step or one that advances.
func (o *output) queueReport(line []byte) {
	score, step, ok := parseReport(line, o.metric)
	if !ok {
		return
	}
	if !math.IsNaN(step) {
		if step <= o.lastStep { // as when every rank of a job prints it
			return
		}
		o.lastStep = step
	}
	o.pending = append(o.pending, score)
	o.changed.Broadcast()
}

// end records how the job ended. Nothing may be written after it.
func (o *output) end(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.streams {
		s.endLine()
	}
	o.ended = true
	o.err = err
	o.changed.Broadcast()
}

// scores yields the score of each report, until the job has ended.
func (o *output) scores(yield func(float64) bool) {
	for {
		batch := o.takePending()
		if len(batch) == 0 {
			return
		}
		for _, score := range batch {
			if !yield(score) {
				return
			}
		}
	}
}

// takePending waits for scores and returns them. It returns none only once the job has ended.
func (o *output) takePending() []float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) == 0 && !o.ended {
		o.changed.Wait()
	}
	batch := o.pending
	o.pending = nil
	return batch
}

// tail returns the last lines of a job that has ended, worded to follow an error's text, or "" if there are none.
func (o *output) tail() string {
	if len(o.recent) == 0 {
		return ""
	}
	return "; its last output: " + strings.Join(o.recent, " | ")
}

// parseReport reads a line that is a JSON object with the metric in it.
// It returns NaN for a score that is null or not a number, and for a step that is not there.
func parseReport(line []byte, metric string) (score, step float64, ok bool) {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	if !bytes.HasPrefix(line, []byte("{")) {
		return 0, 0, false
	}
	if !json.Valid(line) {
		line = quoteNonFinite(line)
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(line, &object); err != nil || object[metric] == nil {
		return 0, 0, false
	}
	return parseNumber(object[metric]), parseNumber(object["step"]), true
}

// byteOrderMark is what some programs on Windows write at the start of UTF-8 text.
const byteOrderMark = "\ufeff"

// stringOrNonFinite matches the words that Python writes for numbers that JSON lacks.
// It matches whole strings too, so that such a word within one is passed over.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// quoteNonFinite turns Python's NaN and Infinity into strings, which makes its JSON valid.
func quoteNonFinite(line []byte) []byte {
	return stringOrNonFinite.ReplaceAllFunc(line, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return slices.Concat([]byte(`"`), token, []byte(`"`))
	})
}

// parseNumber reads a JSON number, or a string that holds one. It returns NaN for anything else.
func parseNumber(raw json.RawMessage) float64 {
	x, err := strconv.ParseFloat(string(bytes.Trim(raw, `"`)), 64)
	if err != nil && !math.IsInf(x, 0) { // one that overflows counts as infinite
		return math.NaN()
	}
	return x
}
