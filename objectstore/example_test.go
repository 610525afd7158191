package objectstore_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/gaggle-ml/gaggle/data/wds"
	_ "github.com/gaggle-ml/gaggle/objectstore"
)

// With the import, package wds opens shards in a bucket. A local server that has only their index stands in for S3.
func Example() {
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path)
		_, _ = fmt.Fprint(w, `{"wids_version": 1, "shardlist": [{"url": "000.tar", "nsamples": 500}]}`)
	}))
	defer s3.Close()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_S3":   s3.URL,
		"AWS_ACCESS_KEY_ID":     "example",
		"AWS_SECRET_ACCESS_KEY": "example",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}

	d, err := wds.Open(context.Background(), "s3://photos/index.json", wds.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	fmt.Println(d.Len(), "samples")
	// Output:
	// GET /photos/index.json
	// 500 samples
}
