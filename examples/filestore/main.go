// Filestore runs a ring all-reduce between processes that have no launcher, and meet in a folder.
// The folder can be used again as it is.
//
//	go run ./examples/filestore --rank 0 --size 2 --dir meet &
//	go run ./examples/filestore --rank 1 --size 2 --dir meet
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/dist/store"
)

func main() {
	rank := flag.Int("rank", 0, "this process's rank")
	size := flag.Int("size", 1, "the number of ranks")
	dir := flag.String("dir", "meet", "the folder in which they meet")
	flag.Parse()
	log.SetFlags(0)

	config := dist.Config{
		Rank:      *rank,
		Size:      *size,
		Store:     store.Prefix{Name: "example", Store: store.File{Dir: *dir}},
		Algorithm: dist.Ring,
		Timeout:   time.Minute,
	}
	if err := run(context.Background(), config); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config dist.Config) error {
	g, err := dist.Join(ctx, config)
	if err != nil {
		return err
	}
	defer g.Close()

	x := []float32{1, 2, 3, 1, 2, 3}
	if err := dist.AllReduce(ctx, g, x, dist.Sum); err != nil {
		return err
	}
	fmt.Printf("Rank %d has %v\n", g.Rank(), x)
	return nil
}
