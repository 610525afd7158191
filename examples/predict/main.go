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
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(modelPath, imagePath string) error {
	model, err := registry.Load(modelPath)
	if err != nil {
		return err
	}

	file, err := os.ReadFile(imagePath)
	if err != nil {
		return err
	}
	var image vision.Image
	if err := vision.Decode(&image, file); err != nil {
		return err
	}

	predictions, err := model.Predict(&image) // one for each image
	if err != nil {
		return err
	}
	fmt.Printf("%s, with probability %.2f\n", predictions[0].Label, predictions[0].Probability)
	return nil
}
