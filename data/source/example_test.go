package source_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
)

func ExampleOpen() {
	ctx := context.Background()
	d, err := source.Open(ctx, "sample", source.Config{Test: true}) // or a folder, shards, a URL or an HDF5 file
	if err != nil {
		log.Fatal(err)
	}
	defer d.Close()

	var e data.Example
	if err := d.Read(ctx, 0, &e); err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Len(), "images; the first is", e.Image.Width, "wide, of class", d.Labels()[e.Label])
	// Output: 1000 images; the first is 28 wide, of class Ankle boot
}
