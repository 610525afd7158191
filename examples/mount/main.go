// Mount serves a network of its own from its own HTTP server, and swaps it when asked.
//
//	go run ./examples/mount &
//	curl --data-binary @photo.jpg 127.0.0.1:8080/classify
//	curl -X POST 127.0.0.1:8080/swap
package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/vision"
)

// newModel returns an untrained model. A real program would train one, or call models.Open.
func newModel() (*models.Model, error) {
	network := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 16 * 16, Out: 3}}
	preprocess := vision.Preprocess{Crop: 16, Mean: []float64{0.5}, Std: []float64{0.25}} // grey, 16×16
	return models.Custom("linear", network, preprocess, rand.Uint64())
}

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	log.Fatal(run(*addr))
}

// run returns only if serving fails.
func run(addr string) error {
	model, err := newModel()
	if err != nil {
		return err
	}
	handler, err := serve.NewHandler(model, serve.Config{})
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("/classify", handler)
	mux.HandleFunc("POST /swap", func(w http.ResponseWriter, _ *http.Request) {
		if err := swap(handler); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("Listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: mux, ReadTimeout: 30 * time.Second}
	return server.Serve(listener)
}

// swap makes a new model the one that answers.
func swap(handler *serve.Handler) error {
	model, err := newModel()
	if err != nil {
		return err
	}
	return handler.Swap(model)
}
