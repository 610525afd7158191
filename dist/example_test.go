//go:build unix

package dist_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/dist"
)

func ExampleLocal() {
	err := dist.Local(context.Background(), 4, func(ctx context.Context, g *dist.Group) error {
		x := []float32{1, float32(g.Rank())}
		if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
			return err
		}
		if g.Rank() == 0 {
			fmt.Println(x)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [4 6]
}
