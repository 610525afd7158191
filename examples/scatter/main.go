// Scatter shares out the rows of a table that only rank 0 has, sums each, and gathers the sums.
// It runs alone, or under any launcher.
//
//	go build -o scatter ./examples/scatter && gaggle run -n 4 -- ./scatter
package main

import (
	"context"
	"log"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/tensor"
)

func main() {
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	g, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return err
	}
	defer g.Close()

	var table tensor.Tensor
	if g.Rank() == 0 {
		values := make([]float64, 10*3)
		for i := range values {
			values[i] = float64(i)
		}
		table = tensor.Of(values, 10, 3)
	}
	share, err := dist.ScatterRows(ctx, g, table, 0)
	if err != nil {
		return err
	}

	values, err := tensor.Values[float64](share)
	if err != nil {
		return err
	}
	sums, columns := make([]float64, share.Shape()[0]), share.Shape()[1]
	for i, v := range values {
		sums[i/columns] += v
	}

	all, err := dist.GatherRows(ctx, g, tensor.Of(sums), 0)
	if err != nil {
		return err
	}
	sums, _ = tensor.Values[float64](all) // only rank 0 has them, and only it prints
	g.Printf("Sums of the rows, from %d ranks: %v\n", g.Size(), sums)
	return nil
}
