package redis_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/dist/store/redis"
)

// Each rank runs this with RANK and WORLD_SIZE set, and a Redis server running.
func Example() {
	ctx := context.Background()
	s, err := redis.Dial(ctx, "127.0.0.1:6379")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	g, err := dist.Join(ctx, dist.Config{Store: s, Job: "night"})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	fmt.Println("rank", g.Rank(), "of", g.Size())
}
