package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// The targets of the serve suite.
const (
	jsonRateTarget    = 60  // Gaggle's requests a second over Ray Serve's
	jsonLatencyTarget = 40  // Ray Serve's median time over Gaggle's, on one connection
	binaryRateTarget  = 0.6 // Gaggle's requests a second over a bare handler's
	serveMemoryMB     = 40
	firstAnswerMillis = 200
	serveGrowthMB     = 2 // over a million requests
)

const (
	manyConnections = 32 // as in peers/wrk-ray
	loadSeconds     = 4
)

// A serveBench holds what the steps of the serve suite share.
type serveBench struct {
	*bench
	registryDir      string
	asJSON, asBinary body
	bareURL          string // of a handler that only drops the body

	// The readings so far.
	ours, rayBatched, rayUnbatched []jsonReading
	binaryRates, bareRates         []float64
	peakMBs                        []float64
}

// A jsonReading is how fast a server answers one image as JSON.
type jsonReading struct {
	perSecond    float64 // on many connections
	medianMicros float64 // on one
}

func (j jsonReading) String() string {
	return fmt.Sprintf("%.0f requests/s, and %.0f µs on one connection", j.perSecond, j.medianMicros)
}

func medianReading(readings []jsonReading) jsonReading {
	return jsonReading{
		perSecond:    median(column(readings, func(j jsonReading) float64 { return j.perSecond })),
		medianMicros: median(column(readings, func(j jsonReading) float64 { return j.medianMicros })),
	}
}

// serve loads the ConvNet with wrk, beside Ray Serve and a handler that only drops the body.
func (b *bench) serve() error {
	const rounds = 3
	registryDir, err := b.newRegistry("convnet")
	if err != nil {
		return err
	}
	asJSON, asBinary, err := b.writeBodies()
	if err != nil {
		return err
	}
	bare := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	defer bare.Close()

	s := &serveBench{bench: b, registryDir: registryDir, asJSON: asJSON, asBinary: asBinary, bareURL: bare.URL}
	for i := range b.rounds(rounds) {
		if err := s.measureGaggle(); err != nil {
			return err
		}
		if err := s.measureRay(); err != nil {
			return err
		}
		progress("Serving JSON, round %d: Gaggle %v; Ray Serve batched %v; unbatched %v",
			i+1, s.ours[i], s.rayBatched[i], s.rayUnbatched[i])
	}
	s.reportComparisons()
	return s.measureAlone()
}

// measureGaggle starts a server, and takes one round's readings of it and of the bare handler.
func (s *serveBench) measureGaggle() error {
	server, err := s.startServer("--model-dir", s.registryDir)
	if err != nil {
		return err
	}
	defer server.stop()

	many, err := s.wrk(server.predictURL, s.asJSON, manyConnections, loadSeconds)
	if err != nil {
		return err
	}
	one, err := s.wrk(server.predictURL, s.asJSON, 1, loadSeconds)
	if err != nil {
		return err
	}
	s.ours = append(s.ours, jsonReading{perSecond: many.perSecond, medianMicros: one.medianMicros})

	// These two rates are close, so they need many short turns, or the machine's drift decides.
	const (
		turns       = 15
		turnSeconds = 1
	)
	for range turns {
		binary, err := s.wrk(server.inferURL, s.asBinary, manyConnections, turnSeconds)
		if err != nil {
			return err
		}
		bare, err := s.wrk(s.bareURL, s.asBinary, manyConnections, turnSeconds)
		if err != nil {
			return err
		}
		s.binaryRates = append(s.binaryRates, binary.perSecond)
		s.bareRates = append(s.bareRates, bare.perSecond)
	}

	peakMB, err := server.peakMB()
	if err != nil {
		return err
	}
	s.peakMBs = append(s.peakMBs, peakMB)
	return nil
}

// measureRay starts Ray Serve, and takes one round's readings of it, with batching and without.
func (s *serveBench) measureRay() error {
	// wrk has to share Ray's private network, so one script runs both. It goes between the two words of
	// Ray's usual command, "offline PYTHON".
	python, err := peers.Python(s.ctx, "ray")
	if err != nil {
		return err
	}
	offline, interpreter := python.Args[0], python.Args[1]
	c := newCommand(offline, peers.Script("wrk-ray"), interpreter, fmt.Sprint(loadSeconds))
	r, err := s.run(c.withEnv(python.Env...).withEnv(jemalloc...).withEnv(s.asJSON.env...))
	if err != nil {
		return err
	}

	batched, err := rayReading(r, "batched")
	if err != nil {
		return err
	}
	unbatched, err := rayReading(r, "unbatched")
	if err != nil {
		return err
	}
	s.rayBatched = append(s.rayBatched, batched)
	s.rayUnbatched = append(s.rayUnbatched, unbatched)
	return nil
}

// rayReading finds the loads of one route in what peers/wrk-ray printed.
func rayReading(r result, route string) (jsonReading, error) {
	find := func(connections int) (load, error) {
		line, err := r.where("label", fmt.Sprintf("%s/%d", route, connections))
		if err != nil {
			return load{}, err
		}
		return parseLoad(line)
	}
	many, err := find(manyConnections)
	if err != nil {
		return jsonReading{}, err
	}
	one, err := find(1)
	if err != nil {
		return jsonReading{}, err
	}
	return jsonReading{perSecond: many.perSecond, medianMicros: one.medianMicros}, nil
}

// reportComparisons adds the rows for all rounds. In each, Ray Serve counts with batching or without, as suits it.
func (s *serveBench) reportComparisons() {
	ours := medianReading(s.ours)
	batched := medianReading(s.rayBatched)
	unbatched := medianReading(s.rayUnbatched)

	rate := rateRow("Serving JSON, requests/s (Ray Serve)", ours.perSecond, max(batched.perSecond, unbatched.perSecond))
	s.report.add(rate.ratioAtLeast(jsonRateTarget))

	rayMicros := min(batched.medianMicros, unbatched.medianMicros)
	s.report.add(timeRow("  one connection's median, µs", ours.medianMicros, rayMicros).ratioAtLeast(jsonLatencyTarget))

	binary := rateRow("Serving binary, requests/s (bare net/http)", median(s.binaryRates), median(s.bareRates))
	s.report.add(binary.ratioAtLeast(binaryRateTarget))
	s.report.add(soloRow("  its peak memory, MB", slices.Max(s.peakMBs)).below(serveMemoryMB))
}

// measureAlone measures what has no peer: the start, and memory over a million requests.
func (s *serveBench) measureAlone() error {
	start := time.Now()
	server, err := s.startServer("--model-dir", s.registryDir)
	if err != nil {
		return err
	}
	defer server.stop()

	status, err := post(server.predictURL, s.asJSON.data)
	if err != nil {
		return err
	}
	if status != http.StatusOK {
		return fmt.Errorf("the first request got status %d", status)
	}
	millis := float64(time.Since(start).Milliseconds())
	s.report.add(soloRow("  from start to first answer, ms", millis).below(firstAnswerMillis))

	// Growth counts from the end of the first load, by when the server has made its buffers.
	var residentMBs []float64
	for sent := 0.0; sent < 1e6 || len(residentMBs) < 2; {
		l, err := s.wrk(server.inferURL, s.asBinary, manyConnections, loadSeconds)
		if err != nil {
			return err
		}
		sent += l.requests

		resident, err := server.residentMB()
		if err != nil {
			return err
		}
		residentMBs = append(residentMBs, resident)
	}
	growth := residentMBs[len(residentMBs)-1] - residentMBs[0]
	s.report.add(soloRow("  growth over a million requests, MB", growth).below(serveGrowthMB))
	return nil
}
