package launch

import (
	"strings"
	"testing"
)

func TestLastMessage(t *testing.T) {
	for stderr, want := range map[string]string{
		"":                      "",
		"one\ntwo\n\n":          "two",
		"10%\r20%\rbad shard":   "bad shard",
		"oops\nexit status 1\n": "oops",
		"loading\npanic: boom\n\ngoroutine 1 [running]:\nmain.main()\n\tmain.go:5\nexit status 2\n": "panic: boom",
		"fatal error: no a.h\nretrying\nbad shard\n":                                                "bad shard",
		"fatal error: no a.h\npanic: two\nlines\n\ngoroutine 1 [running]:\nmain.main()\n":           "panic: two",
		"Traceback (most recent call last):\n  File \"a.py\"\nValueError: no\n":                     "ValueError: no",
	} {
		var last lastMessage
		if eachLine(strings.NewReader(stderr), last.update); last.text != want {
			t.Errorf("%q ends with %q, want %q", stderr, last.text, want)
		}
	}
}

func TestFirstCauseFollowsBlame(t *testing.T) {
	for first, want := range map[string]int{
		"out of memory":                                      0,
		"gaggle: dist: rank 2 closed the group":              2,
		"dist: rank 1 gave up":                               2,
		"dist: rank 1 (rank 2 of the job) died":              2,
		"dist: rank 3 did not reach Barrier() #1 within 30s": 0,
	} {
		var failed []*rank
		for number, text := range []string{first, "dist: rank 2 died", "no such file"} {
			failed = append(failed, &rank{number: number, last: lastMessage{text: text}})
		}
		if got := firstCause(failed).number; got != want {
			t.Errorf("%q blames rank %d, want %d", first, got, want)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\npanic: b\r\ngoroutine 1\nc")
	f.Fuzz(func(t *testing.T, in string) {
		var out string
		var last lastMessage
		eachLine(strings.NewReader(in), func(line []byte) {
			out += string(line)
			last.update(line)
		})
		if out != in && out != in+"\n" || strings.ContainsAny(last.text, "\r\n") {
			t.Errorf("%q became %q, with last message %q", in, out, last.text)
		}
	})
}
