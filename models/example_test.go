package models_test

import (
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	m, err := models.New(models.Architecture{Name: "convnet", Classes: 10, LayerSize: 16}, 0)
	if err != nil {
		log.Fatal(err)
	}
	if err := m.Save(dir); err != nil {
		log.Fatal(err)
	}

	loaded, err := models.Load(dir)
	if err != nil {
		log.Fatal(err)
	}
	var blank vision.Image
	blank.Reset(28, 28, 1)
	answers, err := loaded.Predict(&blank)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loaded.Architecture.Name, "gives", len(answers[0].Scores), "scores")
	// Output: convnet gives 10 scores
}
