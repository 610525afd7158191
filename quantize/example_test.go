package quantize_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize"
)

func ExampleImages() {
	float, err := models.Load("trained")
	if err != nil {
		log.Fatal(err)
	}
	photos, err := folder.Open("photos")
	if err != nil {
		log.Fatal(err)
	}
	m, result, err := quantize.Images(context.Background(), float, photos, nil, quantize.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.4f, and %.4f in float32\n", result.Accuracy, result.FloatAccuracy)
	if err := m.Save("trained-int8"); err != nil {
		log.Fatal(err)
	}
}
