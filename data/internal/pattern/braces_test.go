package pattern

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestBraces(t *testing.T) {
	for pattern, want := range map[string]string{
		"s{08..10}": "s08 s09 s10", "{9..10}{a,b}": "9a 9b 10a 10b", "{3..1}": "3 2 1", "{0..4..2}": "0 2 4",
		"{a,{1..2}x,}.t": "a.t 1x.t 2x.t .t", "{a}{": "{a}{", "${X}{{a,b}}": "${X}{a} ${X}{b}",
	} {
		if got := strings.Join(Must(expandBraces(pattern)), " "); got != want {
			t.Errorf("%s gives %q, want %q", pattern, got, want)
		}
	}
	for _, pattern := range []string{"{0..99999999999999999999}", strings.Repeat("{a,b}", 100), strings.Repeat("{", 1<<20)} {
		WantError(t, Err(expandBraces(pattern)), "limit")
	}
}

func FuzzBraces(f *testing.F) {
	f.Add("a{00..12}{b,{c,d}e}")
	f.Add("{{,}{9..1..2}")
	f.Fuzz(func(t *testing.T, pattern string) {
		names, err := expandBraces(pattern)
		if err == nil && (len(names) == 0 || len(names) > maxNames) {
			t.Fatalf("there are %d names", len(names))
		}
		for _, name := range names {
			if len(name) > len(pattern) {
				t.Fatalf("%q is longer than its pattern", name)
			}
		}
	})
}
