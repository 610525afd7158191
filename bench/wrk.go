package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A body is a request's body, with the variables that make peers/post.lua send it.
type body struct {
	data []byte
	env  []string
}

// writeBodies writes one 28×28 image as 16 KB of JSON, and as a binary tensor of the Open Inference Protocol.
func (b *bench) writeBodies() (asJSON, asBinary body, err error) {
	const imageSize = 28
	random := rand.New(rand.NewPCG(1, 2))
	pixels := make([]float32, imageSize*imageSize)
	widened := make([]float64, len(pixels)) // Python prints a float32 with a float64's digits
	for i := range pixels {
		pixels[i] = float32(random.NormFloat64())
		widened[i] = float64(pixels[i])
	}

	rows := slices.Collect(slices.Chunk(widened, imageSize))
	text, err := json.Marshal(map[string]any{"images": [][][][]float64{{rows}}})
	if err != nil {
		return body{}, body{}, err
	}
	text = bytes.ReplaceAll(text, []byte(","), []byte(", ")) // as Python writes it
	asJSON, err = b.writeBody("image.json", text)
	if err != nil {
		return body{}, body{}, err
	}

	const header = `{"inputs":[{"name":"images","shape":[1,1,28,28],"datatype":"FP32",` +
		`"parameters":{"binary_data_size":3136}}],"parameters":{"binary_data_output":true}}`
	asBinary, err = b.writeBody("image.bin", append([]byte(header), tensor.Of(pixels).Bytes()...))
	if err != nil {
		return body{}, body{}, err
	}
	asBinary.env = append(asBinary.env, fmt.Sprint("JSON_LENGTH=", len(header)))
	return asJSON, asBinary, nil
}

func (b *bench) writeBody(name string, data []byte) (body, error) {
	path := filepath.Join(b.dir, name)
	if err := os.WriteFile(path, data, 0o666); err != nil {
		return body{}, err
	}
	return body{data: data, env: []string{"BODY=" + path}}, nil
}

// A load is what wrk measured in one run.
type load struct {
	requests     float64
	perSecond    float64
	medianMicros float64
	p99Micros    float64
}

func (l load) String() string {
	return fmt.Sprintf("%.1f requests/s, 99%% within %.1f ms", l.perSecond, l.p99Micros/1e3)
}

// wrk posts a body to a URL as fast as it is answered.
func (b *bench) wrk(url string, request body, connections, seconds int) (load, error) {
	return b.measureLoad(wrkCommand(url, request, connections, seconds))
}

func wrkCommand(url string, request body, connections, seconds int) command {
	wrk := newCommand("wrk", "-t1", "-c", fmt.Sprint(connections), "-d", fmt.Sprint(seconds), "--timeout", "10s")
	return wrk.withArgs("-s", peers.Script("post.lua"), url).withEnv(request.env...)
}

func (b *bench) measureLoad(wrk command) (load, error) {
	r, err := b.run(wrk)
	if err != nil {
		return load{}, err
	}
	return parseLoad(r)
}

// parseLoad reads what peers/post.lua printed. A failed request is an error, since a refusal is quicker than an answer.
func parseLoad(r result) (load, error) {
	var l load
	var failed float64
	fields := map[string]*float64{
		"requests":  &l.requests,
		"per_s":     &l.perSecond,
		"median_us": &l.medianMicros,
		"p99_us":    &l.p99Micros,
		"failed":    &failed,
	}
	for key, field := range fields {
		x, err := r.number(key)
		if err != nil {
			return load{}, err
		}
		*field = x
	}
	if failed > 0 || l.requests == 0 {
		return load{}, fmt.Errorf("%s: %v requests were answered, and %v failed", r.source, l.requests, failed)
	}
	return l, nil
}
