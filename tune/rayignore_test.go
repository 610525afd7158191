package tune

import (
	"strings"
	"testing"
)

func TestIgnoreRules(t *testing.T) {
	for text, names := range map[string]string{ // a name after + stays, and one after - is left out
		"\ufeff*.pt\r\n# a.py\r\n!keep.pt": "-a.pt -b/a.pt +keep.pt +a.ptx +a.py",
		"/data\nlogs/":                     "-data -data/a +b/data -b/logs/a +logs",
		"a/**/b\n**/c\nd/*\n!d/e":          "-a/b -a/x/y/b +x/a/b -x/c -d/f +d/e",
		"[a-c]?\n[!a]z\n\\#x\n[":           "-ax +dx -dz -#x -[",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := ignoredBy(parseIgnoreFile(text), name[1:], false); got != (name[0] == '-') {
				t.Errorf("%q ignores %s: %v", text, name[1:], got)
			}
		}
	}
}

// Whatever comes before it, a last line that names a file decides.
func FuzzIgnoreFile(f *testing.F) {
	f.Add("*.pt\n![a-\n/**/\\")
	f.Fuzz(func(t *testing.T, text string) {
		if !ignoredBy(parseIgnoreFile(text+"\nb"), "a/b", false) || ignoredBy(parseIgnoreFile(text+"\n!b"), "a/b", false) {
			t.Errorf("%q overrules the line after it", text)
		}
	})
}
