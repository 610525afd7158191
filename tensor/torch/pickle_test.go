package torch

import (
	"io"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func unpickle(pickle string) (any, error) { return newUnpickler(strings.NewReader(pickle)).load() }

var literals = map[string]any{
	"N.":                    nil,
	"\x88.":                 true,
	"K\xff.":                255,
	"M\xff\xff.":            65535,
	"J\xfe\xff\xff\xff.":    -2,
	"\x8a\x00.":             0,
	"\x8a\x02\x00\x80.":     -32768,
	"\x8a\x09123456789.":    opaque{},
	"I123456\n.":            123456,
	"G12345678.":            opaque{},
	"U\x02hi.":              "hi",
	"U\x01aq\x010h\x01.":    "a",
	"cos\nsystem\n.":        global{"os", "system"},
	"U\x01aU\x01b\x93\x94.": global{"a", "b"},
}

func TestLiterals(t *testing.T) {
	for pickle, want := range literals {
		if got, err := unpickle(pickle); got != want || err != nil {
			t.Errorf("%q gives %v and %v, want %v", pickle, got, err, want)
		}
	}
}

var badPickles = map[string]string{
	"":                                     "truncated",
	"X\x00\x00\x00\x01abc":                 "truncated",
	"cos":                                  "truncated",
	".":                                    "value is missing",
	"N(\x85.":                              "value is missing",
	"t.":                                   "mark is missing",
	"NNa.":                                 "object is missing",
	"}(Nu.":                                "key has no value",
	"h\x00.":                               "memo 0 is missing",
	"Nr\xff\xff\xff\xff.":                  "out of turn",
	"\x80\x06N.":                           "protocol 6",
	"\xff":                                 "opcode 0xff",
	"\x8e\xff\xff\xff\xff\xff\xff\xff\xff": "over the limit",
	"\x8b\xff\xff\xff\x7f":                 "over the limit",
}

func TestBadPickles(t *testing.T) {
	for pickle, want := range badPickles {
		WantError(t, Err(unpickle(pickle)), want)
	}
}

// endless repeats a byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessPicklesEnd(t *testing.T) {
	for op, want := range map[endless]string{opMark: "steps", opTuple1: "objects", opGlobal: "no end", opBinBytes: "bytes"} {
		WantError(t, Err(newUnpickler(io.MultiReader(strings.NewReader("N"), op)).load()), want)
	}
}

func TestCopiedEntriesCountAsSteps(t *testing.T) {
	entries := "(" + strings.Repeat("N", 1<<16) + "t\x85q\x00"
	WantError(t, Err(unpickle(entries+strings.Repeat("ccollections\nOrderedDict\nh\x00R", 100)+".")), "steps")
}

func FuzzPickle(f *testing.F) {
	for pickle := range literals {
		f.Add(pickle)
	}
	for pickle := range badPickles {
		f.Add(pickle)
	}
	for _, pickle := range choices {
		f.Add(pickle + ".")
	}
	for _, v := range badTensors {
		f.Add(dict("weight", v.pickle) + ".")
	}
	// With no checksum in the way, this reaches the search and the views too.
	f.Fuzz(func(t *testing.T, pickle string) {
		root, err := unpickle(pickle)
		if err != nil {
			return
		}
		if dict, err := findStateDict(root); err == nil {
			c := checkpoint{storages: map[string]storage{"0": {size: 30, read: func([]byte) error { return nil }}}}
			_, _ = c.load(dict, 1<<20)
		}
	})
}
