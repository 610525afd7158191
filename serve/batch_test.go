package serve

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

func TestFilesGetTheAnswersOfEvaluate(t *testing.T) {
	const rows = 70
	var files [][]byte
	var labels, classes []int
	var probabilities []float32
	for row := range rows {
		label, _, p := stripe(row)
		files, labels = append(files, Stripes(0).PNG(row)), append(labels, label)
		classes, probabilities = append(classes, p.Class), append(probabilities, float32(p.Probability))
	}
	score := Must(train.Evaluate(t.Context(), trained(), Stripes(rows), train.EvalConfig{}))
	for _, maxBatch := range []int{1, 5, 32} {
		f := start(t, Config{MaxBatch: maxBatch}, trained())
		body, kind := form(files...)
		answers := map[string]answer{"in a form": f.post(body, "Content-Type", kind)}
		release := f.hold(t)
		var replies []<-chan answer
		for _, file := range files {
			replies = append(replies, f.enqueue(t, string(file)))
		}
		release()
		gather := func(how string, one answer) {
			all := answers[how]
			answers[how] = answer{Result: append(all.Result, one.Result...), Probabilities: append(all.Probabilities, one.Probabilities...)}
		}
		for row, reply := range replies {
			gather("queued", <-reply)
			gather("alone", f.post(string(files[row])))
		}
		for how, a := range answers {
			correct := 0.0
			for row, class := range a.Result {
				if class == labels[row] {
					correct++
				}
			}
			if correct/rows != score.Accuracy || !slices.Equal(a.Result, classes) || !slices.Equal(a.Probabilities, probabilities) {
				t.Errorf("%s, in batches of %d: %v correct, with %v; want %+v, with %v",
					how, maxBatch, correct, a.Probabilities, score, probabilities)
			}
		}
	}
}

func TestTop(t *testing.T) {
	f, file := start(t, Config{}, trained()), Stripes(0).PNG(0)
	_, _, want := stripe(0)
	a := ask("POST", f.url+"/mnist?top=99", bytes.NewReader(file))
	sum := 0.0
	for _, p := range a.Top[0] {
		sum += p.Probability
	}
	sorted := slices.IsSortedFunc(a.Top[0], func(a, b models.Prediction) int { return cmp.Compare(b.Probability, a.Probability) })
	if len(a.Top[0]) != 10 || !sorted || math.Abs(sum-1) > 1e-5 || a.Top[0][0].Label != want.Label || a.Labels[0] != want.Label {
		t.Errorf("got %v, want %+v first", a, want)
	}
	if a := ask("POST", f.url+"/mnist?top=0", bytes.NewReader(file)); !a.is(400, "top") {
		t.Errorf("got %v", a)
	}
}

func TestAWorkerTakesAllThatWaits(t *testing.T) {
	f := start(t, Config{MaxBatch: 8}, trained())
	release := f.hold(t)
	var replies []<-chan answer
	for row := range 10 {
		body := string(Stripes(0).PNG(row))
		if row == 4 { // it is valid, but overflows
			body = strings.ReplaceAll(good, "0", "3e38")
		}
		replies = append(replies, f.enqueue(t, body))
		if a := f.post(request(zeros(1, 1, 28, 52))); a.status != 400 {
			t.Errorf("a bad request got %v", a)
		}
	}
	f.wantMetrics(t, map[string]float64{"queued_images": 10})
	release()
	for row, reply := range replies {
		_, _, want := stripe(row)
		a := <-reply
		if row == 4 && !a.is(400, "not finite") || row != 4 && !slices.Equal(a.Probabilities, []float32{float32(want.Probability)}) {
			t.Errorf("request %d got %v, want %+v", row, a, want)
		}
	}
	f.wantMetrics(t, map[string]float64{
		"batch_size_count": 2, "batch_size_sum": 10, "images_total": 9, "queued_images": 0, "model_version": 1,
		"requests_total 200": 9, "requests_total 400": 11, "request_seconds_count": 9, "queue_seconds_count": 9, "compute_seconds_count": 9,
	})
	m := f.scrape()
	queued, computing := m["queue_seconds_sum"], m["compute_seconds_sum"]
	if min(queued, computing) <= 0 || queued+computing > m["request_seconds_sum"] {
		t.Errorf("the times do not add up: %v", m)
	}
}

func TestAFullQueueRefusesWithoutWaiting(t *testing.T) {
	f := start(t, Config{Queue: 3}, always(2))
	release := f.hold(t)
	one, five := f.enqueue(t, good), f.enqueue(t, request(zeros(5, 1, 28, 28))) // any request fits unless it is full
	for _, body := range []string{good, "not even decoded", strings.Repeat(" ", 2<<20)} {
		if a := f.post(body); !a.is(503, "queue of 3") || a.header.Get("Retry-After") == "" {
			t.Errorf("got %v, with %v", a, a.header)
		}
	}
	release()
	if a, b, c := <-one, <-five, f.post(good); len(a.Result) != 1 || len(b.Result) != 5 || c.status != 200 {
		t.Errorf("got %v, %v and then %v", a, b, c)
	}
}

func TestDeadlinesCountFromArrival(t *testing.T) {
	f := start(t, Config{Timeout: 300 * time.Millisecond}, always(2))
	release := f.hold(t)
	if a := f.post(good); !a.is(504, "300ms") {
		t.Errorf("with no worker, got %v", a)
	}
	release()

	// The workers are idle, but the body has used up the time.
	body, w := io.Pipe()
	go func() {
		Must(io.WriteString(w, good))
		time.Sleep(f.Timeout + time.Millisecond)
		OK(w.Close())
	}()
	recorder := httptest.NewRecorder()
	if f.ServeHTTP(recorder, httptest.NewRequest("POST", "/mnist", body)); recorder.Code != 504 {
		t.Errorf("got %v", receive(recorder.Result()))
	}
	f.wantMetrics(t, map[string]float64{"requests_total 504": 2, "batch_size_count": 0})
}

func TestNoWorkForClientsThatLeft(t *testing.T) {
	f := start(t, Config{}, always(2))
	release := f.hold(t)
	gone, half := f.dial(t, len(good), good), f.dial(t, len(good), good)
	v := Must(f.model().acquire())
	v.requests.Done()
	Eventually(t, "both to queue", func() bool { return v.queued() == 2 })
	stays := f.enqueue(t, good)
	if held := f.requestBytes.Load(); held < 3*int64(len(good)) {
		t.Errorf("three bodies in the queue count for %d bytes", held)
	}
	OK(errors.Join(gone.Close(), half.CloseWrite()))
	if a := hear(half); a.status != statusClientLeft {
		t.Errorf("a client that still listens got %v", a)
	}
	f.wantMetrics(t, map[string]float64{"requests_total 499": 2, "queued_images": 1})
	if release(); (<-stays).status != 200 {
		t.Error("the client that stayed got no answer")
	}
	f.wantMetrics(t, map[string]float64{"batch_size_sum": 1})
}
