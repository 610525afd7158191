package interop

import (
	"bytes"
	"fmt"
	"image/jpeg"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")

// asScript returns what a reader does with a page: each block of sh is pasted, and each of Python or YAML is saved
// under the name in its first line, which is a comment. TestGoSnippetsCompile checks those of Go.
func asScript(page string) (script string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		switch language, code := block[1], block[2]; language {
		case "sh":
			script += code
		case "python", "yaml":
			script += fmt.Sprintf("cat >%s <<'END_OF_BLOCK'\n%sEND_OF_BLOCK\n", strings.Fields(code)[1], code)
		}
	}
	return script
}

func guide(name string) string { return asScript(readText(peers.Root(), "docs", "guides", name)) }

// follow runs a script with the built command on the PATH, and returns all that it printed.
func (p *place) follow(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	out := p.run(t, dir, `exec 2>&1; PATH=${GAGGLE%/*}:$PATH
		trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
		`+script, env...)
	t.Log(out)
	return out
}

// ownNetwork returns a place whose port 8000 is free, and where a published model has been downloaded.
func ownNetwork(t *testing.T, model string) *place {
	need(t, Err(peers.Python(t.Context(), "zoo")))
	p := &place{idle: "true", enter: offline(t, []string{"curl"}).Args}
	env := []string{"HF_HUB_CACHE=" + t.TempDir(), "GAGGLE_CACHE=" + t.TempDir()}
	download := bounded(t, gaggle(), "models", "show", "hf://"+model)
	download.Env = append(download.Env, env...)
	output(t, download)
	p.env = slices.Concat(env, []string{"HF_HUB_OFFLINE=1"})
	return p
}

func interpreter(t *testing.T, env string) string {
	cmd, err := peers.Python(t.Context(), env)
	need(t, err)
	return cmd.Path
}

// photoFolder returns a folder with the files that the guides ask for. Its photo.jpg is the first in photos, a bag.
func photoFolder(t *testing.T) string {
	dir := t.TempDir()
	writePhotos(t, filepath.Join(dir, "photos"), "Bag", "Sneaker", "Trouser")
	writePhotos(t, filepath.Join(dir, "today"), "Pullover")
	WriteFile(filepath.Join(dir, "photo.jpg"), []byte(readText(dir, "photos", "Bag", "0.jpg")))
	return dir
}

// writePhotos saves 15 of the built-in images for each class, in a folder of its name.
func writePhotos(t *testing.T, dir string, classes ...string) {
	sample := Must(source.Open(t.Context(), "sample", source.Config{}))
	defer sample.Close()
	for _, class := range classes {
		for row, count := 0, 0; count < 15; row++ {
			var e data.Example
			OK(sample.Read(t.Context(), row, &e))
			if sample.Labels()[e.Label] == class {
				var file bytes.Buffer
				OK(jpeg.Encode(&file, e.Image.Standard(), nil))
				WriteFile(filepath.Join(dir, class, fmt.Sprint(count, ".jpg")), file.Bytes())
				count++
			}
		}
	}
}

func TestGuideToANightlyService(t *testing.T) {
	t.Parallel()
	p := ownNetwork(t, "facebook/dinov2-small")
	_, section, _ := strings.Cut(readText(peers.Root(), "README.md"), "## From photos to an endpoint\n")
	section, _, _ = strings.Cut(section, "\n## ")
	wantText(t, p.follow(t, photoFolder(t), asScript(section)), `"labels":["Bag"]`)

	dir := photoFolder(t)
	out := p.follow(t, dir, guide("photos.md"))
	wantText(t, out, "0 problems", "Version 2 of photos is live", "Version 1 of photos is live.", "was rolled back")
	if !regexp.MustCompile(`(?s)\["Bag"\]\S*"version":1}.*\["Bag"\]\S*"version":2}`).MatchString(out) {
		t.Error("the server did not answer Bag with version 1, and then with version 2")
	}
	wantText(t, readText(dir, "report.html"), "Sneaker")
}

// The guide's own scripts compare Gaggle's answers with PyTorch's.
func TestGuideToAFasterEndpoint(t *testing.T) {
	t.Parallel()
	p, dir := ownNetwork(t, "timm/resnet18.a1_in1k"), photoFolder(t)

	// Triton's client is installed apart from PyTorch.
	script := `python() { if [ "$1" = client.py ]; then "$TRITON" "$@"; else "$ZOO" "$@"; fi; }
		` + guide("pytorch.md") + `gaggle models show model-int8 --json
		python -c 'import numpy; print("PyTorch answers", numpy.load("expected.npy")[0].argmax())'`
	out := p.follow(t, dir, script, "ZOO="+interpreter(t, "zoo"), "TRITON="+interpreter(t, "triton"))
	_, class, _ := strings.Cut(strings.TrimSpace(out), "PyTorch answers ")
	wantText(t, out, "The largest difference is", `{"result":[`+class+"]", "The classes are", `"precision":"int8"`)
}

func TestGuideToASearchOnSlurm(t *testing.T) {
	t.Parallel()
	python, dir := interpreter(t, "torch"), t.TempDir()
	p := &place{on: "slurm", idle: `[ -z "$(squeue -h)" ]`}
	p.start(t, []string{"slurmctld", "munged"}, "SLURM_CONF")

	script := guide("slurm.md") + `until idle 2>/dev/null; do sleep 0.1; done; cat slurm-*.out`
	out := p.follow(t, dir, script, "PATH="+filepath.Dir(python)+":"+os.Getenv("PATH"))
	wantText(t, out, "1 trial", "5 trials (0 failed)", "8 trials (0 failed)", "accuracy 0.9")
	if got := states(dir); len(got) != 8 {
		t.Errorf("the trials were %v", got)
	}
}
