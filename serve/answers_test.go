package serve

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

// postStripes sends a form of the given rows.
func (f fixture) postStripes(count int, row func(i int) int) answer {
	var files [][]byte
	for i := range count {
		files = append(files, Stripes(0).PNG(row(i)))
	}
	body, contentType := form(files...)
	return f.post(body, "Content-Type", contentType)
}

func TestDriftFollowsTheAnswers(t *testing.T) {
	m := Must(trained().Clone())
	m.Answers = Must(train.Classify(t.Context(), m, Stripes(300), train.EvalConfig{})).Answers(m)
	f := start(t, Config{}, m)
	f.wantMetrics(t, map[string]float64{"drift": 0, "compared_rows validation": 300, "compared_rows live": 0})

	f.postStripes(200, func(i int) int { return 1000 + i })
	got := f.scrape()
	if got["drift"] != 0 || got["compared_rows live"] != 200 || got["class_share 1 b live"] == 0 ||
		math.Abs(got["confidence live"]-got["confidence validation"]) > 0.05 {
		t.Errorf("like images gave %v", got)
	}
	f.postStripes(300, func(int) int { return 0 })
	f.wantMetrics(t, map[string]float64{"drift": 1})

	// The next version starts afresh, and has no record.
	f.publish(always(1))
	f.wantMetrics(t, map[string]float64{"compared_rows validation": 0, "compared_rows live": 0})
	if _, judged := f.scrape()["drift"]; judged {
		t.Error("a model with no record has the gauge")
	}
}

func TestManyClassesHaveFewSeries(t *testing.T) {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4, Classes: 500}, 0))
	m.Labels = slices.Repeat([]string{"other\xff"}, 500)
	f := single(t, Config{}, m)
	series := func() []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(f.scrape())), func(key string) bool {
			return !strings.HasPrefix(key, "class_share") || !strings.HasSuffix(key, "live")
		})
	}
	f.post(good)
	before := series()
	f.postStripes(50, func(i int) int { return i })
	if after := series(); len(before) != maxListed+1 || !slices.Equal(before, after) {
		t.Errorf("the series were %q, and then %q", before, after)
	}
}

func TestOnlyUnsureFilesAreKept(t *testing.T) {
	dir := t.TempDir()
	f := start(t, Config{KeepUnsure: dir}, always(3))
	f.postStripes(2, func(i int) int { return i })
	f.publish(Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, 0)))
	f.wantMetrics(t, map[string]float64{"model_version": 2})
	f.post(good)
	a := f.postStripes(3, func(i int) int { return 10 + i })
	f.Close()

	if kept := Must(filepath.Glob(filepath.Join(dir, "*", "*", "*"))); len(kept) != 3 {
		t.Fatalf("it kept %q", kept)
	}
	for i, label := range a.Labels {
		found := slices.ContainsFunc(Must(filepath.Glob(filepath.Join(dir, "mnist", label, "0.*.png"))), func(path string) bool {
			return bytes.Equal(Must(os.ReadFile(path)), Stripes(0).PNG(10+i))
		})
		if !found {
			t.Errorf("image %d is not under %s", i, label)
		}
	}
}

func TestThePreviewIsTheModelsInput(t *testing.T) {
	f := single(t, Config{}, trained())
	var reply struct{ Preview []byte }
	OK(json.Unmarshal(ask("POST", f.url+"/_/try/mnist", bytes.NewReader(Stripes(0).PNG(4))).body, &reply))
	var got, want vision.Image
	OK(vision.Decode(&got, reply.Preview))
	OK(vision.Decode(&want, Stripes(0).PNG(4)))
	if !bytes.Equal(got.Pix, want.Pix) {
		t.Errorf("got a picture of %+v", Must(png.DecodeConfig(bytes.NewReader(reply.Preview))))
	}
}

func TestLatencyCoversTheWholeHistory(t *testing.T) {
	var h history
	for _, second := range []struct{ requests, milliseconds int }{{1000, 900}, {90, 1}, {10, 100}} {
		for range second.requests {
			h.add(time.Duration(second.milliseconds) * time.Millisecond)
		}
		h.endInterval(historyPoint{}, time.Second)
	}
	for range historyLength - 2 { // after which the first is gone
		h.endInterval(historyPoint{}, time.Second)
	}
	p, total := latencyOf(h.snapshot()...)
	if got := fmt.Sprintf("%d %.3f %.1f", total, p.P50, p.P99); got != "100 0.001 0.1" {
		t.Errorf("got %s", got)
	}
}
