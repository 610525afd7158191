package serve

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestAnswersAreTheModels(t *testing.T) {
	m := trained()
	var images []*vision.Image
	var rows [][][][]float32
	for i := range 69 {
		e, values := &data.Example{}, make([]float32, 28*28)
		OK(Stripes(0).Read(t.Context(), i, e))
		OK(m.Preprocess.Apply(values, &e.Image))
		images, rows = append(images, &e.Image), append(rows, [][][]float32{slices.Collect(slices.Chunk(values, 28))})
	}
	var want []int
	for _, p := range Must(m.Predict(images...)) {
		want = append(want, p.Class)
	}
	body := "\ufeff{\r\n\"id\": [{}], \"images\": " + string(Must(json.MarshalIndent(rows, "", " "))) + "}\r\n\r\n"
	if a := start(t, Config{}, m).post(body); !slices.Equal(a.Result, want) || slices.Max(want) == slices.Min(want) {
		t.Errorf("got %+v, want %v", a, want)
	}
}

var badBodies = map[string]string{
	"":                                    "an empty body",
	"[1]":                                 "not a JSON object",
	`{"image":[]}`:                        "no such key",
	good[:100]:                            "not valid at byte",
	good + "1":                            "more after",
	request("null"):                       "null, which is not a list",
	request("3"):                          "3, which is not a list",
	request("[]"):                         "shape [0]",
	request(zeros(1, 1, 28, 52)):          "shape [1][1][28][52]",
	request(zeros(1, 28, 28)):             "shape [1][28][28]",
	request("[[1,2],[3]]"):                "[1] has length 1",
	request("[[1],2]"):                    "a number among lists",
	request("[1,[2]]"):                    "a list among numbers",
	request("[[],[[1]]]"):                 "ragged",
	request(`[["1"]]`):                    `"1" at [0][0]`,
	request("[1e39]"):                     "too large",
	request("[NaN]"):                      "not valid",
	request(strings.Repeat("[", 100_000)): "more than 8 dimensions",
	`{"images":[1],"images":[2]}`:         "duplicate",
}

func TestBadRequests(t *testing.T) {
	f := start(t, Config{}, always(3))
	for body, want := range badBodies {
		if a := f.post(body); a.status != 400 || !strings.Contains(a.Error, want) || !strings.Contains(a.Error, "[N][1][28][28]") {
			t.Errorf("%.40q: got %+v, want 400 with %q", body, a, want)
		}
		if a := f.post(good); !slices.Equal(a.Result, []int{3}) {
			t.Errorf("after %.40q, a good request got %+v", body, a)
		}
	}
	if a := ask("POST", f.url+"/other", nil); a.status != 404 || !strings.Contains(a.Error, "mnist") {
		t.Errorf("another name got %+v", a)
	}
	if a := ask("DELETE", f.url+"/mnist", nil); a.status != 405 {
		t.Errorf("DELETE got %+v", a)
	}
}

func TestShutdownFinishesRequestsInFlight(t *testing.T) {
	f, listener := start(t, Config{}, always(4)), Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- f.Serve(ctx, listener) }()

	conn := Must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	Must(fmt.Fprintf(conn, "POST /mnist HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(good)))
	Must(conn.Read(make([]byte, 1))) // the handler is now reading the body
	stop()
	Eventually(t, "the listener to close", func() bool {
		other, err := net.Dial("tcp", listener.Addr().String())
		return err != nil || other.Close() != nil
	})
	Must(io.WriteString(conn, good))
	if reply := Must(io.ReadAll(conn)); !bytes.Contains(reply, []byte(`"result":[4]`)) {
		t.Errorf("got %s", reply)
	}
	OK(<-stopped)
}
