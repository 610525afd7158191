package tune

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	maxLine    = 1 << 20 // bytes of a line that are kept; a longer one is not a report
	maxNumbers = 1000    // names of a trial's numbers that are kept, beside the metrics
	tailLines  = 5       // lines of a failed trial's output that its reason repeats
	tailWidth  = 300     // bytes of each of those
)

// An output takes what a job prints: it logs it, finds the reports in it, and keeps its last lines.
// Scores are queued without bound, so the job never waits for its trial, even while that waits for others.
type output struct {
	log      io.Writer
	metric   string
	others   []Metric
	patterns []*regexp.Regexp // one for each metric; with none, reports are JSON

	mu       sync.Mutex // guards the rest, and the streams' lines
	changed  sync.Cond  // signals a new score, or the end
	streams  []*stream
	recent   []string           // the last lines that were not blank
	lastStep float64            // the greatest "step" that a report has given
	pending  []report           // those that have yet to be yielded
	carried  map[string]float64 // the numbers of lines since the last report that had only other metrics
	reported bool               // whether a report in JSON has come
	trailing []Metric           // the others that the first of those lacked, whose lines thus follow their reports
	matched  *float64           // a score that a pattern has found, which awaits the other metrics
	names    map[string]bool    // of the numbers that are kept
	ended    bool
	err      error // the job's, once it has ended
}

// A report is what a job says of one step.
type report struct {
	score   float64
	numbers map[string]float64 // the others
	late    bool               // it has no score, and only adds numbers to the report before it
}

func newOutput(log io.Writer, metric string, others []Metric) *output {
	o := &output{log: log, metric: metric, others: others, lastStep: math.Inf(-1), names: map[string]bool{}}
	o.changed.L = &o.mu
	return o
}

// A stream is the standard output or the standard error of a job.
type stream struct {
	out        *output
	hasReports bool   // whether its lines may be reports in JSON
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
	line := bytes.TrimPrefix(terminalCode.ReplaceAll(s.line, nil), []byte(byteOrderMark))
	s.line = s.line[:0]
	trimmed := bytes.TrimSpace(line)
	if len(trimmed) == 0 {
		return
	}
	s.out.addToTail(trimmed)
	switch {
	case len(s.out.patterns) > 0:
		s.out.matchPatterns(line)
	case s.hasReports:
		s.out.queueReport(finalObject(trimmed))
	}
}

func (o *output) addToTail(line []byte) {
	if len(o.recent) == tailLines {
		o.recent = o.recent[1:]
	}
	line = line[:min(len(line), tailWidth)]
	o.recent = append(o.recent, strings.ToValidUTF8(string(line), ""))
}

// queueReport queues a line that is a report, if it has no step or one that advances.
func (o *output) queueReport(line []byte) {
	object := parseObject(line)
	if object[o.metric] == nil {
		o.takeOthers(object)
		return
	}
	if step := parseNumber(object["step"]); !math.IsNaN(step) {
		if step <= o.lastStep { // as when every rank of a job prints it
			return
		}
		o.lastStep = step
	}
	numbers := overlay(o.carried, o.otherNumbers(object))
	if !o.reported {
		o.reported = true
		o.trailing = slices.DeleteFunc(slices.Clone(o.others), func(m Metric) bool {
			_, has := numbers[m.Name]
			return has
		})
	}
	o.queue(parseNumber(object[o.metric]), numbers)
}

// takeOthers takes a line that lacks the first metric, if it has another. A trailing metric is carried too, since the
// next step is judged before its own value comes.
func (o *output) takeOthers(object map[string]json.RawMessage) {
	inLine := func(m Metric) bool { return object[m.Name] != nil }
	if !slices.ContainsFunc(o.others, inLine) {
		return
	}
	numbers := o.otherNumbers(object)
	o.carried = overlay(o.carried, numbers)
	if slices.ContainsFunc(o.trailing, inLine) {
		o.pending = append(o.pending, report{numbers: numbers, late: true})
		o.changed.Broadcast()
	}
}

// queue adds a report, with the numbers that were carried to it.
func (o *output) queue(score float64, numbers map[string]float64) {
	o.pending = append(o.pending, report{score: score, numbers: overlay(o.carried, numbers)})
	o.carried = nil
	o.changed.Broadcast()
}

// otherNumbers returns the numbers of a line but for the first metric.
func (o *output) otherNumbers(object map[string]json.RawMessage) map[string]float64 {
	numbers := map[string]float64{}
	o.addNumbers(numbers, "", object)
	for _, m := range o.others {
		if object[m.Name] != nil {
			numbers[m.Name] = parseNumber(object[m.Name])
		}
	}
	delete(numbers, o.metric)
	return numbers
}

// addNumbers adds the numbers of an object. Those of one nested up to three deep get names such as "val.loss".
func (o *output) addNumbers(numbers map[string]float64, prefix string, object map[string]json.RawMessage) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, raw := prefix+key, object[key]
		switch {
		case raw[0] == '{' && strings.Count(prefix, ".") < 3:
			o.addNumbers(numbers, name+".", parseObject(raw))
		case numberStart.Match(raw) && (o.names[name] || len(o.names) < maxNumbers):
			o.names[name] = true
			numbers[name] = parseNumber(raw)
		}
	}
}

// numberStart matches a JSON value that is a number, or what quoteNonFinite makes of one.
var numberStart = regexp.MustCompile(`^(-?\d|"(-?Infinity|NaN)")`)

// end records how the job ended. Nothing may be written after it.
func (o *output) end(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, s := range o.streams {
		s.endLine()
	}
	o.queueMatches()
	o.ended = true
	o.err = err
	o.changed.Broadcast()
}

// reports yields each report, until the job has ended.
func (o *output) reports(yield func(report) bool) {
	for {
		batch := o.takePending()
		if len(batch) == 0 {
			return
		}
		for _, r := range batch {
			if !yield(r) {
				return
			}
		}
	}
}

// takePending waits for reports and returns them. It returns none only once the job has ended.
func (o *output) takePending() []report {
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

// parseObject returns the members of a line that is a JSON object, or else nil.
func parseObject(line []byte) (object map[string]json.RawMessage) {
	if !bytes.HasPrefix(line, []byte("{")) {
		return nil
	}
	if !json.Valid(line) {
		line = quoteNonFinite(line)
	}
	if err := json.Unmarshal(line, &object); err != nil {
		return nil
	}
	return object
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
