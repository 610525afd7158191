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

	const root = 0
	var table tensor.Tensor
	if g.Rank() == root {
		table = countingTable(10, 3)
	}
	share, err := dist.ScatterRows(ctx, g, table, root)
	if err != nil {
		return err
	}

	sums, err := sumRows(share)
	if err != nil {
		return err
	}

	gathered, err := dist.GatherRows(ctx, g, tensor.Of(sums), root)
	if err != nil {
		return err
	}
	allSums, _ := tensor.Values[float64](gathered)                       // only the root has them
	g.Printf("Sums of the rows, from %d ranks: %v\n", g.Size(), allSums) // prints only on rank 0
	return nil
}

// countingTable returns a table that holds 0, 1, 2 and so on.
func countingTable(rows, columns int) tensor.Tensor {
	values := make([]float64, rows*columns)
	for i := range values {
		values[i] = float64(i)
	}
	return tensor.Of(values, rows, columns)
}

func sumRows(table tensor.Tensor) ([]float64, error) {
	values, err := tensor.Values[float64](table)
	if err != nil {
		return nil, err
	}
	rows, columns := table.Shape()[0], table.Shape()[1]
	sums := make([]float64, rows)
	for i, v := range values {
		sums[i/columns] += v
	}
	return sums, nil
}
