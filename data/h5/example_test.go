package h5_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/h5"
)

func Example() {
	d, err := h5.Open("testdata/layouts.h5", h5.Config{ImageKey: "images", LabelKey: "labels"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	var e data.Example
	if err := d.Read(context.Background(), 0, &e); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("the first of %d images is %d×%d, of class %d\n", d.Len(), e.Image.Width, e.Image.Height, e.Label)
	// Output: the first of 4 images is 5×2, of class 2
}
