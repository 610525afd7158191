package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/data/wds"
)

// overload offers ResNet-50 ten times the photographs that it can classify.
func (b *bench) overload() error {
	const (
		rounds              = 3
		rateTarget          = 0.8 // of its peak rate
		refusalTargetMillis = 100
		memoryTargetMB      = 1500
	)
	photo, err := b.onePhoto()
	if err != nil {
		return err
	}
	registryDir, err := b.newRegistry("resnet50")
	if err != nil {
		return err
	}
	server, err := b.startServer("--model-dir", registryDir)
	if err != nil {
		return err
	}
	defer server.stop()

	var peakRates, overloadedRates, refusalMillis []float64
	for round := range b.rounds(rounds) {
		peak := closedLoop(server.predictURL, photo, 16)
		overloaded := openLoop(server.predictURL, photo, 10*peak.rate())
		if failed := peak.failed + overloaded.failed; failed > 0 {
			return fmt.Errorf("%d requests got neither an answer nor a 503", failed)
		}
		peakRates = append(peakRates, peak.rate())
		overloadedRates = append(overloadedRates, overloaded.rate())
		refusalMillis = append(refusalMillis, overloaded.refusalMillis...)
		progress("Overload, round %d: %.1f images/s at its peak; %.1f overloaded", round+1, peak.rate(), overloaded.rate())
	}
	if len(refusalMillis) == 0 {
		return errors.New("no request got a 503, so the server was not overloaded")
	}
	peakMB, err := server.peakMB()
	if err != nil {
		return err
	}

	rate := rateRow("resnet50 overloaded tenfold, images/s (its peak)", median(overloadedRates), median(peakRates))
	b.report.add(rate.ratioAtLeast(rateTarget))
	b.report.add(soloRow("  its median 503, ms", median(refusalMillis)).below(refusalTargetMillis))
	b.report.add(soloRow("  its peak memory, MB", peakMB).below(memoryTargetMB))
	return nil
}

// onePhoto returns an ImageNet-sized JPEG file.
func (b *bench) onePhoto() ([]byte, error) {
	dir, err := b.photos(1)
	if err != nil {
		return nil, err
	}
	shards, err := wds.Open(b.ctx, filepath.Join(dir, photoIndex), wds.Config{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = shards.Close() }()

	var sample wds.Sample
	if err := shards.Read(b.ctx, 0, &sample); err != nil {
		return nil, err
	}
	photo, ok := sample.Get("jpg")
	if !ok {
		return nil, fmt.Errorf("%s: the first sample has no jpg", dir)
	}
	return bytes.Clone(photo), nil
}

// Requests are sent through both periods, and answers are counted only in the second.
const (
	warmUpPeriod  = time.Second
	countedPeriod = 5 * time.Second
)

// A tally counts the replies to a stream of requests.
type tally struct {
	from, until time.Time // the counted period

	mu            sync.Mutex
	answered      int
	failed        int       // got neither an answer nor a 503
	refusalMillis []float64 // how long each 503 took
}

func newTally(start time.Time) *tally {
	from := start.Add(warmUpPeriod)
	return &tally{from: from, until: from.Add(countedPeriod)}
}

// send makes one request, and counts its reply.
func (t *tally) send(url string, body []byte) {
	start := time.Now()
	status, err := post(url, body)
	end := time.Now()

	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case status == http.StatusServiceUnavailable:
		t.refusalMillis = append(t.refusalMillis, 1e3*end.Sub(start).Seconds())
	case status != http.StatusOK || err != nil:
		t.failed++
	case end.After(t.from) && end.Before(t.until):
		t.answered++
	}
}

// rate returns the answers a second, once all requests have ended.
func (t *tally) rate() float64 {
	return float64(t.answered) / countedPeriod.Seconds()
}

// closedLoop has each client send its next request as soon as its last is answered.
func closedLoop(url string, body []byte, clients int) *tally {
	t := newTally(time.Now())
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			for time.Now().Before(t.until) {
				t.send(url, body)
			}
		})
	}
	wg.Wait()
	return t
}

// openLoop sends requests at a steady rate, whatever becomes of them.
func openLoop(url string, body []byte, perSecond float64) *tally {
	start := time.Now()
	t := newTally(start)
	var wg sync.WaitGroup
	for i := range int(perSecond * t.until.Sub(start).Seconds()) {
		due := start.Add(time.Duration(float64(i) / perSecond * float64(time.Second)))
		time.Sleep(time.Until(due))
		wg.Go(func() { t.send(url, body) })
	}
	wg.Wait()
	return t
}
