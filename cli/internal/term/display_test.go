package term

import (
	"os"
	"strings"
	"testing"
)

func TestElsewhereThereAreOnlyPlainLines(t *testing.T) {
	var out strings.Builder
	d := New(&out)
	d.Show("a table")
	d.Printf("file %s", "a\x1b[2J\nb")
	d.Progress("epoch 1", 1, 4, "loss 2")
	if want := "file a [2J b\nepoch 1: 25%, loss 2\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestOnATerminalLinesGoAboveTheLivePart(t *testing.T) {
	file, err := os.Open(os.DevNull) // it has no size, so 80×24 is assumed
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var out strings.Builder
	d, long := &Display{w: &out, terminal: file}, strings.Repeat("x", 79)
	d.Show("a\n" + long + "yz")
	d.Printf("stays")
	d.Keep()
	d.Printf("after")
	if live := "a\n" + long + "…\n"; out.String() != live+"\r\x1b[2A\x1b[Jstays\n"+live+"after\n" {
		t.Errorf("got %q", out.String())
	}
}
