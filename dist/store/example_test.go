package store_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/dist/store"
)

// Ranks give a store to dist.Join. Each Get waits until some rank has set its key.
func Example() {
	ctx := context.Background()
	server, err := store.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	client, err := store.Dial(ctx, server.Addr())
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = client.Close() }()

	job := store.Prefix{Name: "night", Store: client}
	if err := job.Set(ctx, "greeting", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	value, err := job.Get(ctx, "greeting")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(value))
	// Output: hello
}
