package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// writeShards returns a folder of shards with 8 samples each.
func writeShards(t *testing.T, count int) string {
	dir := t.TempDir()
	w := testkit.Must(wds.Create(dir, wds.WriterConfig{MaxSamples: 8}))
	for i := range 8 * count {
		testkit.OK(w.Write(&wds.Sample{Key: fmt.Sprint(i), Fields: []wds.Field{{Name: "cls", Data: []byte("0")}}}))
	}
	testkit.OK(w.Close())
	return dir
}

func openShards(t *testing.T, spec string) *Dataset {
	s := testkit.Must(Open(t.Context(), spec, Config{Shards: wds.Config{CacheDir: t.TempDir()}}))
	t.Cleanup(func() { testkit.OK(s.Close()) })
	return s
}

func TestSamplesFetchAhead(t *testing.T) {
	files, asked := http.FileServer(http.Dir(writeShards(t, 3))), make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "2.tar") {
			asked <- struct{}{}
		}
		files.ServeHTTP(w, r)
	}))
	defer server.Close()
	for sample, err := range openShards(t, server.URL+"/").Samples(t.Context()) {
		if testkit.OK(err); sample.Key == "8" {
			select {
			case <-asked:
			case <-time.After(time.Minute):
				t.Fatal("the third shard was not fetched while the second was read")
			}
		}
	}
}

func TestPackReadsFewShardsAtOnce(t *testing.T) {
	s := openShards(t, writeShards(t, 2*localLanes))
	sequence, shards := testkit.Must(s.packOrder(PackConfig{})).Epoch(0), map[int]bool{}
	for at := range s.Len() / 2 {
		row, _ := sequence.At(at)
		shards[row/8] = true
	}
	if len(shards) != localLanes {
		t.Errorf("the first half comes from %d shards", len(shards))
	}
}
