package folder_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"log"
	"os"
	"testing/fstest"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	var picture bytes.Buffer
	err = png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 3)))
	files := fstest.MapFS{"cats/1.png": {Data: picture.Bytes()}, "dogs/1.png": {Data: picture.Bytes()}}
	if err := errors.Join(err, os.CopyFS(dir, files)); err != nil {
		log.Fatal(err)
	}

	d, err := folder.Open(dir)
	if err != nil {
		log.Fatal(err)
	}
	var e data.Example
	if err := d.Read(context.Background(), 1, &e); err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Classes(), "classes;", d.Path(1), "is of", d.Labels()[e.Label])
	// Output: 2 classes; dogs/1.png is of dogs
}
