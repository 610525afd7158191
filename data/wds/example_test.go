package wds_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/data/wds"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	w, err := wds.Create(dir, wds.WriterConfig{MaxSamples: 2})
	if err != nil {
		log.Fatal(err)
	}
	for i, text := range []string{"one", "two", "three"} {
		if err := w.Write(&wds.Sample{Key: fmt.Sprint(i), Fields: []wds.Field{{Name: "txt", Data: []byte(text)}}}); err != nil {
			log.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	d, err := wds.Open(ctx, filepath.Join(dir, "index.json"), wds.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	var s wds.Sample
	if err := d.Read(ctx, 2, &s); err != nil {
		log.Fatal(err)
	}
	text, _ := s.Get("txt")
	fmt.Println(d.Edges(), string(text))
	// Output: [0 2 3] three
}
