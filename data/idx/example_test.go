package idx_test

import (
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data/idx"
)

func Example() {
	d, err := idx.Open("../source/sample", idx.Train) // a folder with train-images-idx3-ubyte.gz and its labels
	if err != nil {
		log.Fatal(err)
	}
	width, height := d.ImageSize()
	fmt.Printf("%d classes of %d×%d images\n", d.Classes(), width, height)
	// Output: 10 classes of 28×28 images
}
