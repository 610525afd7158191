// Predict classifies an image in process, with a model folder or the live version of a name in a registry.
//
//	go run ./examples/predict models/resnet50 photo.jpg
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/vision"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: predict MODEL IMAGE")
	}
	m, err := registry.Load(os.Args[1])
	check(err)
	file, err := os.ReadFile(os.Args[2])
	check(err)
	var image vision.Image
	check(vision.Decode(&image, file))
	predictions, err := m.Predict(&image)
	check(err)
	fmt.Printf("%s, with probability %.2f\n", predictions[0].Label, predictions[0].Probability)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
