package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"image/png"
	"net/http"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/serve"
)

// offerSamples gives a server's page a few of the built-in images, for the models that were trained on their kind.
func offerSamples(server *serve.Server) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		images, err := sampleImages(r.Context())
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(images) // it fails only if the client has left
	})
	for _, dataset := range []string{source.Sample, "fashion-mnist"} { // the first is a part of the second
		server.Handle("GET /_/samples/"+dataset, handler)
	}
}

// sampleImages returns the first test image of each class.
func sampleImages(ctx context.Context) ([]fields, error) {
	d, err := source.Open(ctx, source.Sample, source.Config{Test: true})
	if err != nil {
		return nil, err
	}
	defer d.Close()

	var images []fields
	shown := map[int]bool{}
	for row := 0; row < d.Len() && len(images) < len(d.Labels()); row++ {
		var e data.Example
		if err := d.Read(ctx, row, &e); err != nil {
			return nil, err
		}
		if shown[e.Label] {
			continue
		}
		shown[e.Label] = true
		var file bytes.Buffer
		if err := png.Encode(&file, e.Image.Standard()); err != nil {
			return nil, err
		}
		images = append(images, fields{"label": d.Labels()[e.Label], "png": file.Bytes()})
	}
	return images, nil
}
