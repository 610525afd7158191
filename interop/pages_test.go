package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const markup = "<img src=x>"

// startPages starts a command that serves, and returns its URL and what stops it.
func startPages(t *testing.T, args ...string) (address string, stop func()) {
	cmd := bounded(t, gaggle(), slices.Insert(args, 1, "--addr", "127.0.0.1:0", "--json")...)
	stdout := Must(cmd.StdoutPipe())
	OK(cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Cancel() // it may have been interrupted already, by the end of the test
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	var line struct{ URL string }
	for lines := json.NewDecoder(stdout); line.URL == ""; {
		if err := lines.Decode(&line); err != nil {
			t.Fatalf("%v gave no URL: %v", cmd, err)
		}
	}
	return line.URL, stop
}

// behindPrefix returns the URL of a proxy that has a server's root under a path.
func behindPrefix(t *testing.T, address string) string {
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(address)))
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.StripPrefix("/team/ml", proxy))
	t.Cleanup(server.Close)
	return server.URL + "/team/ml/"
}

func (b *browser) upload(content []byte) {
	b.Helper()
	b.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{WriteFile(filepath.Join(b.TempDir(), "image.png"), content)}))
}

func TestPagesOfTheDemo(t *testing.T) {
	needChromium(t)
	address, _ := startPages(t, "demo")
	b := newBrowser(t, behindPrefix(t, address))
	b.sees("h1", "mnist")
	b.until(`location.hash === "#mnist"`)
	b.sees("tr.chosen", "Live")
	b.until(`document.querySelector('[aria-label="Requests a second"] .line')`)
	b.hover(`[aria-label="Accuracy by day"] .ring`)
	b.sees(".readout", "Version")

	b.upload(Stripes(1).PNG(0))
	b.counts(".guess", 5)
	b.until(`document.querySelector(".drop img").naturalWidth === 28`)
	b.counts(".samples img", 10)
	b.click(`.samples [title="Trouser"]`)
	b.sees(".guess:first-child", "Trouser")
	b.sees(".title", "float32")
	b.sees("td", "Promoted: its accuracy was")
	b.sees(".figures th", "Version 1's recall")
	b.click(`td [data-key="1"]`)
	b.sees(".figures h2", "Version 1 by class")
	b.sees(".figures td", "Ankle boot")
	if reply := b.runCurl(); !strings.Contains(reply, `"labels"`) {
		t.Errorf("curl got %s", reply)
	}
	b.watchDrift(address)

	b.click("#dashboard")
	b.sees("h2", "Best: trial")
	b.counts(".content tbody tr:has(td)", 8)
	b.sees("td", "worse than the cutoff")
	b.sees(".small h2", "momentum")
	b.fits("search")
	b.sees(".night", "Scratch → version 1")
	b.click(`[data-key="history"]`)
	b.sees("tr.chosen", "Version 1")
	b.sees("tr.chosen", "Live")
	b.sees("td", "Replaced")
	b.fits("nights")
	request := Must(http.NewRequest(http.MethodGet, address+"/_/dashboard/api/index", nil))
	request.Host = "other.example"
	reply := Must(http.DefaultClient.Do(request))
	if reply.Body.Close(); reply.StatusCode != http.StatusForbidden {
		t.Errorf("under another name, the dashboard answers %s", reply.Status)
	}
	b.click("#server")
	b.sees("h2", "Try an image")
}

func TestServerPageStates(t *testing.T) {
	needChromium(t)
	dir := t.TempDir()
	registry, trained := filepath.Join(dir, "models"), filepath.Join(dir, "trained")
	OK(os.Mkdir(registry, 0o777))
	address, stop := startPages(t, "serve", "--model-dir", registry, "--token-file", WriteFile(filepath.Join(dir, "token"), []byte("sesame")))
	b := newBrowser(t, address+"/")
	b.expect("status of 401")
	b.sees("h1", "needs a token")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "barley\r"))
	b.sees(".notice", "refused")
	b.fits("token")
	b.do(chromedp.SendKeys(chromedp.CSS("input"), "sesame\r"))
	b.sees("h1", "No models yet")

	for row := range 20 {
		class := []string{markup, strings.Repeat("long", 40)}[row%2]
		WriteFile(filepath.Join(dir, "photos", class, fmt.Sprint(row, ".png")), Stripes(20).PNG(row))
	}
	output(t, bounded(t, gaggle(), "train", "--model", "convnet", "--data", filepath.Join(dir, "photos"), "--epochs", "1", "--out", trained))
	for _, name := range []string{"first", "second"} {
		output(t, bounded(t, gaggle(), "models", "import", trained, "--model-dir", registry, "--name", name))
	}
	b.do(chromedp.Reload())
	b.click(`#models a[href="#second"]`)
	b.sees("h1", "second")
	b.upload(Stripes(1).PNG(0))
	b.sees(".guess", markup)
	b.until(`[...document.querySelectorAll(".label")].every((e) => e.scrollWidth <= e.clientWidth)`)
	b.sees(".answers", "no record of its validation rows")
	b.counts(".samples img", 0)
	if reply := b.runCurl("GAGGLE_SERVE_TOKEN=sesame"); !strings.Contains(reply, `"labels"`) {
		t.Errorf("curl got %s", reply)
	}
	b.runCurl("GAGGLE_SERVE_TOKEN=barley")
	b.sees(".stats", "1 got 401")
	b.sees(".legend", "401")

	weights := filepath.Join(registry, "second", "1", "model.safetensors")
	whole := Must(os.ReadFile(weights))
	WriteFile(weights, whole[1:])
	b.sees("td.bad", "checksum")
	WriteFile(weights, whole)
	b.counts("td.bad", 0)

	OK(os.Rename(registry, registry+"-gone"))
	b.sees("#view .notice", "registry")
	OK(os.Rename(registry+"-gone", registry))
	b.counts("#view .notice", 0)

	WriteFile(filepath.Join(registry, "second", "2", "model.json"), []byte("{"))
	WriteFile(filepath.Join(registry, "second", "live.json"), []byte(`{"format":1,"version":2,"earlier":[1]}`))
	b.sees("#view .notice", "version 2")
	b.fits("problem")

	b.expect("status of 4")
	b.until(`dispatchEvent(new ClipboardEvent("paste", {clipboardData: (() => {
		const data = new DataTransfer();
		data.items.add(new File(["not an image"], "notes.txt"));
		return data;
	})()}))`)
	b.sees(".answer .notice", "")

	b.expect("net::ERR_")
	stop()
	b.sees("#connection", "Disconnected")
	b.upload(Stripes(1).PNG(0))
	b.sees(".answer .notice", "cannot be reached")
	startPages(t, "serve", "--model-dir", registry, "--addr", strings.TrimPrefix(address, "http://"))
	b.counts(".answer .notice", 0)
	b.until(`location.hash = "#third"`)
	b.sees("h1", "No model is named third")
}

// largeJournal returns a search for the least of a bowl, whose last trial is still running.
func largeJournal(trials int) string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, 2))
	fmt.Fprintf(&text, `{"format":1,"minimize":true,"metric":"loss","scheduler":%q}`+"\n", markup)
	for n := 1; n <= trials; n++ {
		power, choice := -5+4*random.Float64(), random.IntN(3)
		fmt.Fprintf(&text, `{"event":"start","trial":%d,"config":{"lr":%g,"optimizer":%q}}`+"\n", n, math.Pow(10, power), []string{"sgd", "adamw", markup}[choice])
		floor := 0.2 + (power+3)*(power+3)/3 + float64(choice)/5 + random.Float64()/5
		steps := 8 >> min(int(floor*2), 2)
		for step := 1; step <= steps; step++ {
			fmt.Fprintf(&text, `{"event":"report","trial":%d,"step":%d,"score":%g}`+"\n", n, step, floor+1/float64(step))
		}
		if n < trials && steps == 8 {
			fmt.Fprintf(&text, `{"event":"end","trial":%d,"state":"finished"}`+"\n", n)
		} else if n < trials {
			fmt.Fprintf(&text, `{"event":"end","trial":%d,"state":"stopped","reason":%q}`+"\n", n, markup)
		}
	}
	return text.String()
}

func TestDashboardFollowsItsFolders(t *testing.T) {
	needChromium(t)
	dir := t.TempDir()
	address, stop := startPages(t, "dashboard", dir)
	b := newBrowser(t, address+"/")
	b.sees("h1", "No runs or searches yet")

	losses := map[string]float64{}
	for name, rate := range map[string]string{"slow": "0.003", "fast & #1": "0.03"} {
		lines := output(t, bounded(t, gaggle(), "train", "--json", "--model", "convnet", "--data", "sample", "--val", "sample",
			"--epochs", "6", "--lr", rate, "--out", filepath.Join(dir, name)))
		for line := range bytes.Lines(lines) {
			var result struct{ Loss float64 }
			OK(json.Unmarshal(line, &result))
			losses[name] = result.Loss
		}
	}
	b.counts(".entry", 2)
	b.until(`location.hash.startsWith("#run=")`)
	b.click(".entry input:not(:checked)")
	b.counts(`[aria-label="Training loss"] .line`, 2)
	b.counts(`[aria-label="Validation accuracy"] .dot`, 12)
	b.hover(`[aria-label="Training loss"]`)
	b.sees(".readout", "fast & #1")
	b.fits("runs")
	b.click(`[data-key="Log scale for loss"]`)
	b.sees(`[aria-pressed="true"]`, "Log scale")
	b.do(chromedp.Reload())
	b.sees(`[aria-pressed="true"]`, "Log scale")
	b.sees("#settings", "0.003")
	b.until(`!document.querySelector("#settings").textContent.includes("momentum")`)
	b.until(`location.hash = "#run=slow&run=gone"`)
	b.sees("#notes", "There is no run named gone")
	b.sees("#settings", "momentum")
	b.sees("td", "Finished")
	b.sees(`[data-label="Loss"]`, fmt.Sprintf("%#.4g", losses["slow"]))
	b.fits("run")
	b.until(`location.hash = "#run=gone"`)
	b.sees("h1", "There is no run named gone")

	journal := WriteFile(filepath.Join(dir, "sweep", "journal.jsonl"), []byte(largeJournal(10_000)+`{"event":"report","tri`))
	b.click(`a[href="#search=sweep"]`)
	b.sees(".stats", "of 10,000 trials")
	b.sees(".small .legend", "log scale")
	b.sees(".small text", "adamw")
	b.fits("large")
	b.click(`[data-key="Next"]`)
	b.sees(".controls", "Page 2 of 500")
	b.click(`[data-key="Stopped"]`)
	b.sees("td.wide", markup)
	b.do(chromedp.Reload())
	b.sees(`[aria-pressed="true"]`, "Stopped")
	b.counts(`img[src="x"]`, 0)

	file := Must(os.OpenFile(journal, os.O_WRONLY|os.O_APPEND, 0))
	defer file.Close()
	Must(file.WriteString(`al":10000,"step":9,"score":0.125}` + "\n"))
	b.sees("h2", "Best: trial 10000")

	b.expect("net::ERR_")
	stop()
	b.sees("#offline", "cannot be reached")
}
