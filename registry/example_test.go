package registry_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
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

	ctx, r := context.Background(), registry.Registry{Dir: dir}
	for range 2 {
		// In place of Force, a rule's Compare keeps a worse model from going live: see train.ByAccuracy.
		outcome, err := r.Publish(ctx, "digits", m, registry.Rule{Force: true})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("version", outcome.Version, "is live:", outcome.Promoted)
	}
	live, err := r.Rollback(ctx, "digits")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("back to version", live)
	// Output:
	// version 1 is live: true
	// version 2 is live: true
	// back to version 1
}
