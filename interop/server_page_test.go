package interop

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// runCurl runs the page's command line in a shell, beside a file image.jpg, and returns the reply.
func (b *browser) runCurl(env ...string) string {
	b.Helper()
	need(b.T, Err(exec.LookPath("curl")))
	b.sees("#curl", "curl")
	line := Must(chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.getElementById("curl").textContent`)))
	cmd := bounded(b.T, "sh", "-c", line)
	cmd.Dir = filepath.Dir(WriteFile(filepath.Join(b.TempDir(), "image.jpg"), Stripes(1).PNG(0)))
	cmd.Env = append(cmd.Env, env...)
	return string(output(b.T, cmd))
}

// watchDrift sends the demo's server its test images, and then the same inverted.
func (b *browser) watchDrift(address string) {
	read := func(reply *http.Response, err error) string {
		OK(err)
		defer reply.Body.Close()
		return string(Must(io.ReadAll(reply.Body)))
	}
	d := Must(source.Open(b.Context(), source.Sample, source.Config{Test: true}))
	defer d.Close()
	drifted := func(invert byte) (ever bool) {
		for row := range d.Len() {
			var e data.Example
			OK(d.Read(b.Context(), row, &e))
			picture := e.Image.Standard().(*image.Gray)
			for i := range picture.Pix {
				picture.Pix[i] ^= invert
			}
			var file bytes.Buffer
			OK(png.Encode(&file, picture))
			read(http.Post(address+"/mnist", "image/png", &file))
			if row%100 == 99 && !strings.Contains(read(http.Get(address+"/metrics")), `gaggle_drift{model="mnist"} 0`) {
				ever = true
			}
		}
		return ever
	}

	if drifted(0) {
		b.Error("the test images were taken for drift")
	}
	b.sees(".answers .badge", "Steady")
	b.counts("#view .notice", 0)
	b.fits("server")

	drifted(255)
	if metrics := read(http.Get(address + "/metrics")); !strings.Contains(metrics, `gaggle_drift{model="mnist"} 1`) {
		b.Errorf("inverted images were no drift: %s", metrics)
	}
	b.sees("#view .notice", "drifted")
	b.fits("drifted")
}

// textModel returns an ONNX file that sums the embeddings of some tokens, whose number may be free.
func textModel(t *testing.T, tokens int) string {
	var b graph.Builder
	shape, symbols := []int{graph.Unknown, tokens}, []string{"batch", ""}
	ids := b.Input("input_ids", tensor.I64, shape, symbols)
	mask := b.Input("the user's $mask é", tensor.I64, shape, symbols)
	table := b.Param(&graph.Param{Name: "table", Shape: []int{1, 2}})
	vectors := b.Add(graph.Gather, 0, table, b.Add(graph.Mul, nil, ids, mask))
	b.Output("embedding", b.Add(graph.ReduceSum, false, vectors, b.Ints(1)), nil)
	net := Must(link.NewNet(&b.Graph, map[string]tensor.Tensor{"table": tensor.Of([]float32{1, 2}, 1, 2)}))
	info := models.Info{Architecture: models.Architecture{Name: "onnx"}, Kind: models.TensorModel}
	path := filepath.Join(t.TempDir(), "encoder.onnx")
	OK((&models.Model{Info: info, Net: net.(*nn.Net)}).Export(path))
	return path
}

func TestServerPageOfATextModel(t *testing.T) {
	needChromium(t)
	for tokens, want := range map[int]string{graph.Unknown: "[4,8]", 512: "[512,1024]"} { // in JSON, and in binary
		address, _ := startPages(t, "serve", textModel(t, tokens))
		b := newBrowser(t, behindPrefix(t, address))
		b.sees(".title", "float32")
		b.sees("td", "input_ids")
		if reply := b.runCurl(); !strings.Contains(reply, `"data":`+want) {
			t.Errorf("%d tokens: curl got %s", tokens, reply)
		}
		b.sees(".stats", "over the last")
		b.fits("text-model")
		b.expect("status of 502") // the server is stopped before the browser
	}
}
