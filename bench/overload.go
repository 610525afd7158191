package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/data/wds"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024}, Timeout: time.Minute}

func post(url string, body []byte) (status int, err error) {
	response, err := client.Post(url, "", bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

// A traffic counts the answers that came while it was open.
type traffic struct {
	sync.Mutex
	from, until    time.Time
	served, failed int
	refusals       []float64 // how long each took, in ms
}

func (t *traffic) send(url string, body []byte) {
	start := time.Now()
	status, _ := post(url, body)
	t.Lock()
	defer t.Unlock()
	switch now := time.Now(); {
	case status == http.StatusServiceUnavailable:
		t.refusals = append(t.refusals, 1e3*now.Sub(start).Seconds())
	case status != http.StatusOK:
		t.failed++
	case now.After(t.from) && now.Before(t.until):
		t.served++
	}
}

// offer sends requests at a steady rate, whatever becomes of them, or with a rate of 0, as fast as 16 clients can.
func offer(url string, body []byte, rate float64) (t *traffic, servedRate float64) {
	const warmUp, length = time.Second, 5 * time.Second
	start := time.Now()
	t = &traffic{from: start.Add(warmUp), until: start.Add(warmUp + length)}
	var clients sync.WaitGroup
	for i := 0; i < 16 && rate == 0; i++ {
		clients.Go(func() {
			for time.Now().Before(t.until) {
				t.send(url, body)
			}
		})
	}
	for i := 0.0; i < rate*(warmUp+length).Seconds(); i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i / rate * 1e9))))
		clients.Go(func() { t.send(url, body) })
	}
	clients.Wait()
	return t, float64(t.served) / length.Seconds()
}

// overload offers ResNet-50 ten times the photographs that it can classify.
func (b *bench) overload() error {
	const rounds = 3
	dir, err := b.photos(1)
	if err != nil {
		return err
	}
	shards, err := wds.Open(b.ctx, filepath.Join(dir, "photos.json"), wds.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = shards.Close() }()
	var sample wds.Sample
	if err := shards.Read(b.ctx, 0, &sample); err != nil {
		return err
	}
	photo, _ := sample.Get("jpg")
	s, err := b.startServer("resnet50")
	if err != nil {
		return err
	}
	var peaks, served, refusals []float64
	failed := 0
	for round := 1; round <= rounds; round++ {
		_, peak := offer(s.url+"/m", photo, 0)
		t, rate := offer(s.url+"/m", photo, 10*peak)
		peaks, served, refusals, failed = append(peaks, peak), append(served, rate), append(refusals, t.refusals...), failed+t.failed
		progress("overload, round %d: %.1f images/s at its peak, and %.1f overloaded, in %.0f MB", round, peak, rate, s.resident())
	}
	megabytes, x, y := s.stop(), median(served), median(peaks)
	if failed > 0 || len(refusals) == 0 {
		return fmt.Errorf("under overload, %d requests failed, and %d got 503", failed, len(refusals))
	}
	b.speedUp("resnet50 overloaded tenfold, images/s (its peak)", fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), x/y, 0.8)
	b.below("  its median 503, ms", median(refusals), 100)
	b.below("  its peak memory, MB", megabytes, 1500)
	return nil
}
