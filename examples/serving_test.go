package examples

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func TestServingExamples(t *testing.T) {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", dir, "./mount", "./predict", "./nightly").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), filepath.Join(dir, name), args...)
		cmd.Dir = dir
		return cmd
	}
	check := func(want, name string, args ...string) {
		t.Helper()
		if out, err := command(name, args...).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v and %q, want %q", name, err, out, want)
		}
	}
	var e data.Example
	for row := range 60 {
		OK(Stripes(0).Read(t.Context(), row, &e))
		WriteFile(fmt.Sprintf("%s/images/%d/%d.png", dir, e.Label, row), Stripes(0).PNG(row))
	}
	check("Version 1 is live.", "nightly", "images", "r")
	check("Nothing is new.", "nightly", "images", "r")

	m := Must(models.New(models.Architecture{Name: "convnet"}, 0))
	OK(m.Save(filepath.Join(dir, "model")))
	p := Must(m.Predict(&e.Image))[0]
	check(fmt.Sprintf("%s, with probability %.2f", p.Label, p.Probability), "predict", "model", fmt.Sprintf("images/%d/59.png", e.Label))

	mount := command("mount", "-addr", "127.0.0.1:0")
	stdout := Must(mount.StdoutPipe())
	OK(mount.Start())
	t.Cleanup(func() { _ = mount.Wait() }) // the test's context kills it
	var url string
	Must(fmt.Fscanf(stdout, "Listening on %s", &url))
	post := func(path string) string {
		response := Must(http.Post(url+path, "image/png", bytes.NewReader(Stripes(0).PNG(0))))
		defer response.Body.Close()
		return string(Must(io.ReadAll(response.Body)))
	}
	before, swap, after := post("/classify"), post("/swap"), post("/classify")
	if !strings.Contains(before, `"version":1`) || !strings.Contains(after, `"version":2`) {
		t.Errorf("got %q, %q and %q", before, swap, after)
	}
}
