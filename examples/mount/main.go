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

// newModel stands for training one, or for models.LoadInto.
func newModel() *models.Model {
	network := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 16 * 16, Out: 3}}
	m, err := models.Custom("linear", network, vision.Preprocess{Crop: 16, Mean: []float64{0.5}, Std: []float64{0.25}}, rand.Uint64())
	if err != nil {
		log.Fatal(err)
	}
	return m
}

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	h, err := serve.NewHandler(newModel(), serve.Config{})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/classify", h)
	http.HandleFunc("POST /swap", func(w http.ResponseWriter, _ *http.Request) {
		if err := h.Swap(newModel()); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Listening on http://%s\n", listener.Addr())
	log.Fatal((&http.Server{ReadTimeout: 30 * time.Second}).Serve(listener))
}
