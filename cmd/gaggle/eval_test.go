package main

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func (s *shell) csv(name string) [][]string {
	return Must(csv.NewReader(bytes.NewReader(Must(os.ReadFile(s.path(name))))).ReadAll())
}

func TestEvalFindsWrongLabels(t *testing.T) {
	s := newShell(t)
	s.addClass("d", "=cat", 0, 0, 24)
	s.addClass("d", "dog", 3, 0, 24)
	s.run("train --data d --out m --epochs 10 --batch-size 8")
	s.addClass("e", "=cat", 0, 100, 105)
	s.addClass("e", "dog", 3, 100, 105)
	s.addClass("e", "=cat", 3, 200, 201) // a dog
	WriteFile(s.path("e/=cat/0.png"), []byte("damaged"))

	text := s.run("eval m --data e --max-skips 1 --mistakes wrong.csv --report page.html").stdout.String()
	for _, want := range []string{"accuracy 0.9091, top-5", "balanced accuracy 0.9167", "1  =cat taken for dog"} {
		if !strings.Contains(text, want) {
			t.Errorf("expected %q in:\n%s", want, text)
		}
	}
	if rows := s.csv("wrong.csv"); len(rows) != 2 || !slices.Equal(rows[1][:3], []string{filepath.FromSlash("e/=cat/200.png"), "'=cat", "dog"}) {
		t.Errorf("the mistakes are %q", rows)
	}
	if page := string(Must(os.ReadFile(s.path("page.html")))); strings.Count(page, "<figure>") != 1 || !strings.Contains(page, "skipped: 1") {
		t.Errorf("the page is %s", page)
	}

	OK(os.Remove(s.path("e/=cat/0.png")))
	s.run("data pack e --out shards")
	s.run("eval m --data shards --mistakes wrong.csv --report page.html")
	s.run("data get shards " + s.csv("wrong.csv")[1][0] + ".png -o found.png")
	if !bytes.Equal(Must(os.ReadFile(s.path("found.png"))), Must(os.ReadFile(s.path("e/=cat/200.png")))) {
		t.Error("the key of the mistake in shards is of another sample")
	}
	s.run("eval m --data d --mistakes wrong.csv")
	if rows := s.csv("wrong.csv"); len(rows) != 1 {
		t.Errorf("with no mistakes, the file has %q", rows)
	}
}

func TestEvalRefusesAFileThatItCannotWrite(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("folder/file"), nil)
	for flags, want := range map[string]string{
		"--report absent/r.html":               "no such file",
		"--mistakes folder":                    "it is a folder",
		"--mistakes folder/file/m.csv":         "not a directory",
		"--report " + strings.Repeat("r", 300): "too long",
		"--report same --mistakes ./same":      "the same file",
	} {
		s.fails("eval absent --data absent "+flags, 2, want)
	}
	s.fails("eval absent --data absent --report folder/r.html", 1, "absent")
	if left := Must(os.ReadDir(s.path("folder"))); len(left) != 1 {
		t.Errorf("a failure left %v", left)
	}
}
