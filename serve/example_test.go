package serve_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/serve"
)

func Example() {
	m, err := models.New(models.Architecture{Name: "convnet", Classes: 10, LayerSize: 16}, 0)
	if err != nil {
		log.Fatal(err)
	}
	h, err := serve.NewHandler(m, serve.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()

	body, err := json.Marshal(map[string]any{"images": [2][1][28][28]float32{}})
	if err != nil {
		log.Fatal(err)
	}
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	var answer struct{ Result []int }
	if err := json.Unmarshal(reply.Body.Bytes(), &answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Code, "with", len(answer.Result), "classes")
	// Output: 200 with 2 classes
}
