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
