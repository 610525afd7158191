package main

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// convNet saves a ConvNet with random weights, whose features still tell stripes apart.
func (s *shell) convNet(dir string, seed uint64) {
	OK(Must(models.New(models.Architecture{Name: "convnet"}, seed)).Save(s.path(dir)))
}

// differingLayers returns the names of the layers whose weights differ between two model folders.
func (s *shell) differingLayers(a, b string) (layers []string) {
	first := Must(Must(models.Load(s.path(a))).Net.Weights())
	for name, weight := range Must(Must(models.Load(s.path(b))).Net.Weights()) {
		if !reflect.DeepEqual(weight, first[name]) {
			layers = append(layers, name[:strings.LastIndex(name, ".")])
		}
	}
	slices.Sort(layers)
	return slices.Compact(layers)
}

// night runs a search that must say something, and returns its result.
func (s *shell) night(line, says string) result {
	s.Helper()
	p := s.run(line + " --json")
	if !strings.Contains(p.stderr.String(), says) {
		s.Errorf("%s: expected %q, found %s", line, says, &p.stderr)
	}
	return p.lines()[0]
}

func TestHeadOnlyNights(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	validation := s.addClass("d", "cat", 1, 0, 60) + s.addClass("d", "dog", 4, 0, 60)
	const tune = "tune --data d --model-dir r --trials 3 --repeatable "
	first := s.night(tune+"--init first --head-only", "features of 120 images.")
	if first.Samples != 120 || !first.Promoted || first.Accuracy < 0.9 {
		t.Errorf("the first night gave %+v", first)
	}
	if info := Must(models.ReadInfo(s.path("r/mnist/1"))); info.Metrics["epochs"] < 5 {
		t.Errorf("of the epochs that tie, an early one won: %v", info.Metrics)
	}
	for _, file := range Must(filepath.Glob(s.path("r/.searches/*/trial-*/model.safetensors"))) {
		if size := Must(os.Stat(file)).Size(); size > 4<<10 {
			t.Errorf("%s has %d bytes, which is more than a last layer", file, size)
		}
	}

	// The new class sorts first, so the data's numbers differ from both models'.
	old := 120 - validation
	added := s.addClass("d", "ant", 8, 0, 60)
	p := s.run(tune + "--from-existing --json")
	second := p.lines()[0]
	if second.Replayed != old || !second.Promoted || second.Accuracy < 0.9 || second.Comparison.Samples != validation+added ||
		!strings.Contains(p.stderr.String(), "features of 60 images;") {
		t.Errorf("the second night gave %s%s", &p.stderr, &p.stdout)
	}
	if labels := Must(models.ReadInfo(s.path("r/mnist/2"))).Labels; !slices.Equal(labels, []string{"cat", "dog", "ant"}) {
		t.Errorf("the classes are %q", labels)
	}
	if layers := s.differingLayers("first", "r/mnist/2"); len(layers) != 1 {
		t.Errorf("these layers have changed: %q", layers)
	}
	if r := s.result("eval r/mnist --data d"); r.Accuracy < 0.9 {
		t.Errorf("on the images, the whole model gives %+v", r)
	}

	s.addClass("d", "dog", 4, 60, 70)
	s.run(tune + "--from-existing --head-only=false --smoke-test --force")
	if layers := s.differingLayers("r/mnist/2", "r/mnist/3"); len(layers) < 2 {
		t.Errorf("without --head-only, only these layers have changed: %q", layers)
	}
}

// The gate scores a live model on the features or, if it has another backbone, on the images. A plain search always
// reads the images, so it says what the score must be.
func TestTheGateScoresAnyLiveModelAfterAHeadOnlySearch(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	s.convNet("other", 2)
	s.addClass("d", "cat", 1, 0, 40)
	s.addClass("d", "dog", 4, 0, 40)
	for _, live := range []string{"first", "other"} {
		s.run("tune --data d --smoke-test --head-only --init " + live + " --model-dir live-" + live)
	}
	s.addClass("d", "ant", 8, 0, 40)

	for _, live := range []string{"first", "other"} {
		var scores []float64
		for _, mode := range []string{"--head-only", "--head-only=false"} {
			OK(os.CopyFS(s.path(live+mode), os.DirFS(s.path("live-"+live))))
			r := s.result("tune --data d --smoke-test --init first --model-dir " + live + mode + " " + mode)
			scores = append(scores, r.Comparison.PreviousAccuracy)
		}
		if scores[0] != scores[1] || scores[0] < 0.3 || scores[0] > 0.9 {
			t.Errorf("the live model from %s, which lacks a class, scores %v", live, scores)
		}
	}
}

func TestAKilledHeadOnlySearchResumesToTheSameModel(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	Stripes(200).WriteIDX(s.path("d"), nil)
	const tune = "tune --data d --init first --head-only --trials 60 --epochs 2 --repeatable --model-dir "
	p := s.start(tune + "killed --parallel 1")
	Eventually(t, "two trials", func() bool { return strings.Contains(p.stderr.String(), "trial 2 ") })
	OK(p.Process.Kill())
	if p.status() == 0 {
		t.Skip("the search ended before the kill")
	}
	s.night(tune+"killed", "The journal already holds")
	s.night(tune+"whole", "every image were cached")

	weights := func(registry string) []byte {
		return Must(os.ReadFile(s.path(registry + "/mnist/1/model.safetensors")))
	}
	if !bytes.Equal(weights("killed"), weights("whole")) {
		t.Error("the resumed search has another winner")
	}
}

func TestWhatAHeadOnlySearchRefuses(t *testing.T) {
	s := newShell(t)
	const tune = "tune --data d --model-dir r --head-only "
	s.fails(tune, 2, "--init or --from-existing")
	for _, elsewhere := range []string{"--on slurm", "--on ray", "--cpus 1"} {
		s.fails(tune+"--init first "+elsewhere, 2, "leave out --on")
	}
}

func TestANightContinuesTheModelThatHasSeenTheData(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	s.run("models export first -o pets.onnx")
	s.run("models import first --model-dir r") // as mnist
	s.addClass("d", "cat", 1, 0, 20)
	s.addClass("d", "dog", 4, 0, 20)
	const tune = "tune --data d --model-dir r --smoke-test "
	s.run(tune + "--head-only --init pets.onnx")
	s.addClass("d", "dog", 4, 20, 25)
	s.night(tune+"--from-existing", "Continuing from version 1 of pets,")

	s.run(tune + "--head-only --init pets.onnx --name twin")
	s.fails(tune+"--from-existing", 2, "give --name, as one of pets, twin")
}

func TestAClassWithNoValidationFileIsLearntAndNamed(t *testing.T) {
	s := newShell(t)
	s.convNet("first", 1)
	s.addClass("d", "cat", 1, 0, 30)
	s.addClass("d", "dog", 4, 0, 30)
	const tune = "tune --data d --model-dir r --trials 1 "
	s.run(tune + "--head-only --init first")
	s.addClass("d", "ant", 8, 0, 10)
	files := Must(folder.Open(s.path("d")))
	history := Must(train.HistoryOf(t.Context(), &models.Info{}, files))
	for row := range files.Len() {
		if validation, _ := history.Side(row); validation && strings.HasPrefix(files.Path(row), "ant/") {
			OK(os.Remove(s.path("d/" + files.Path(row))))
		}
	}
	s.night(tune+"--from-existing", "none of whose files is kept for validation: ant.")
	if r := s.result("eval r/mnist --data d"); r.Accuracy < 0.99 {
		t.Errorf("with the new class, the model gives %+v", r)
	}
}

func TestOneClassGetsAWarning(t *testing.T) {
	s := newShell(t)
	s.addClass("d", "cat", 1, 0, 20)
	s.night("tune --data d --model-dir r --smoke-test", "only one class")
}
