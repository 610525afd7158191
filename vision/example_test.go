package vision_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/vision"
)

func Example() {
	file, err := os.ReadFile("testdata/baseline.jpeg")
	if err != nil {
		log.Fatal(err)
	}
	var photo vision.Image
	if err := vision.Decode(&photo, file); err != nil {
		log.Fatal(err)
	}
	p := vision.ImageNet() // resize to 256, crop 224, and normalise
	input := make([]float32, 3*p.Crop*p.Crop)
	if err := p.Apply(input, &photo); err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Shape())
	// Output: [3 224 224]
}
