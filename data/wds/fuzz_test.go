package wds

import (
	"archive/tar"
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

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
		if err == nil && (len(names) == 0 || len(names) > maxShards) {
			t.Fatalf("there are %d names", len(names))
		}
		for _, name := range names {
			if len(name) > len(pattern) {
				t.Fatalf("%q is longer than its pattern", name)
			}
		}
	})
}

func FuzzIndex(f *testing.F) {
	f.Add(indexOf(entry{"../a%.tar", 1, 2, "AB"}, entry{URL: "/etc/0.tar"}))
	f.Add([]byte(`{"wids_version":1,"gaggle":{"classes":1,"labels":["a"]},` +
		`"datasets":[{"base":"b?q","shardlist":[{"url":"0","nsamples":1}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		r := &resolver{nestedIndexes: maxIndexes} // so that nothing is fetched
		if r.addIndexText(t.Context(), text, Must(parseLocation("http://127.0.0.1/a/index.json")), nil, 0) != nil {
			return
		}
		for _, s := range r.shards {
			if s.kind != kindURL || s.samples < 0 || s.size < 0 {
				t.Fatalf("a remote index gives %+v", s)
			}
		}
	})
}

// FuzzScan holds the quick way of reading headers to what archive/tar reads.
func FuzzScan(f *testing.F) {
	var timed bytes.Buffer
	w := tar.NewWriter(&timed)
	OK(w.WriteHeader(&tar.Header{Name: "a.txt", Size: 1, ModTime: time.Unix(1, 5e8), Format: tar.FormatPAX}))
	Must(w.Write([]byte("a")))
	OK(w.Close())
	f.Add(timed.Bytes())
	f.Add(numbered(0, 2))
	f.Add(tarOf("d/", "", "d/é.txt", "pax", strings.Repeat("p/", 60)+"a.txt", "prefix"))
	f.Fuzz(func(t *testing.T, file []byte) {
		content := bytes.NewReader(file)
		table, err := scan(fileArchive(content, content.Size()), unknown)
		walker := sampleWalker{wants: func(string) bool { return true }, visit: func(*Sample, []string) {}}
		streamed, streamErr := walker.walk(streamArchive(bytes.NewReader(file)))
		if (err == nil) != (streamErr == nil) || err == nil && streamed != len(table.samples) {
			t.Fatalf("a file gives %v, and a stream %d samples and %v", err, streamed, streamErr)
		} else if err != nil {
			return
		}
		members := table.members
		for r := tar.NewReader(bytes.NewReader(file)); ; {
			h, err := r.Next()
			if err != nil {
				return
			}
			if _, _, ok := splitName([]byte(h.Name)); ok && (h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeCont) {
				if len(members) == 0 || !bytes.Equal(Must(io.ReadAll(r)), file[members[0].offset:][:members[0].size]) {
					t.Fatalf("%s differs", h.Name)
				}
				members = members[1:]
			}
		}
	})
}
