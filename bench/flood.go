package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// The targets and sizes of the flood suite.
const (
	floodLatencyMillis = 100 // for the slowest small request
	floodMemoryMB      = 2500

	floodConnections = 64
	floodSeconds     = 8
)

// flood times small requests to the ConvNet, while another model of its server is sent far more than it can answer.
func (b *bench) flood() error {
	registryDir, err := b.newRegistry("convnet")
	if err != nil {
		return err
	}
	models, err := b.exportModels("resnet50", zooEncoder)
	if err != nil {
		return err
	}
	for _, m := range models {
		if _, err := b.run(b.gaggle("models", "import", m.file, "--model-dir", registryDir)); err != nil {
			return err
		}
	}
	photo, err := b.writeLargePhoto()
	if err != nil {
		return err
	}
	texts, err := b.writeLongTexts()
	if err != nil {
		return err
	}

	if err := b.floodWith("48-megapixel JPEGs", registryDir, "/resnet50", photo); err != nil {
		return err
	}
	return b.floodWith("8 texts of 512 tokens", registryDir, "/"+zooEncoder, texts)
}

func (b *bench) writeLargePhoto() (body, error) {
	dir := filepath.Join(b.dir, "flood")
	if _, err := b.run(b.peer("torch", "make_jpegs.py", dir)); err != nil {
		return body{}, err
	}
	file, err := os.ReadFile(filepath.Join(dir, "large.jpg"))
	if err != nil {
		return body{}, err
	}
	return b.writeBody("large.jpg", file)
}

// writeLongTexts writes a request to the encoder, whose reply is 1.6 million numbers in JSON.
func (b *bench) writeLongTexts() (body, error) {
	const rows, tokens = 8, 512
	var inputs []map[string]any
	for _, name := range []string{"input_ids", "attention_mask"} {
		inputs = append(inputs, map[string]any{
			"name": name, "datatype": "INT64", "shape": []int{rows, tokens}, "data": slices.Repeat([]int{1}, rows*tokens),
		})
	}
	text, err := json.Marshal(map[string]any{"inputs": inputs})
	if err != nil {
		return body{}, err
	}
	return b.writeBody("texts.json", text)
}

// floodWith starts a server, floods one of its paths, and reports how the small requests and its memory fared.
func (b *bench) floodWith(what, registryDir, path string, request body) error {
	server, err := b.startServer("--model-dir", registryDir)
	if err != nil {
		return err
	}
	defer server.stop()

	var probing errgroup.Group
	var millis []float64
	probing.Go(func() (err error) {
		millis, err = probe(server.predictURL, testkit.Stripes(0).PNG(0), floodSeconds*time.Second)
		return err
	})
	r, floodErr := b.run(wrkCommand(server.url+path, request, floodConnections, floodSeconds))
	if err := probing.Wait(); err != nil {
		return err
	}
	if floodErr != nil {
		return floodErr
	}

	answered, err := r.number("answered")
	if err != nil {
		return err
	}
	if answered == 0 {
		return fmt.Errorf("no request of %s was answered", what)
	}
	peakMB, err := server.peakMB()
	if err != nil {
		return err
	}
	progress("A flood of %s: %v were answered, and %d small requests", what, answered, len(millis))
	b.report.add(soloRow("Beside a flood of "+what+", median ms", median(millis)))
	b.report.add(soloRow("  the slowest, ms", slices.Max(millis)).below(floodLatencyMillis))
	b.report.add(soloRow("  peak memory, MB", peakMB).below(floodMemoryMB))
	return nil
}

// probe sends a request, with a pause after each answer, and returns how many milliseconds each took.
func probe(url string, request []byte, period time.Duration) (millis []float64, err error) {
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		start := time.Now()
		status, err := post(url, request)
		if err != nil {
			return nil, err
		}
		if status != http.StatusOK {
			return nil, fmt.Errorf("a small request got status %d", status)
		}
		millis = append(millis, 1e3*time.Since(start).Seconds())
	}
	return millis, nil
}
