package models_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/vision"
)

var grey8 = vision.Preprocess{Crop: 8, Mean: []float64{0.5}, Std: []float64{0.25}}

// ownModule has each operation that a stored graph records, but attention. It takes images of any size.
func ownModule(activation nn.Func) nn.Module {
	return nn.Sequential{
		&nn.Conv2d{In: 1, Out: 4, Kernel: 3, Frozen: true},
		&nn.BatchNorm{Channels: 4, Momentum: 0.3},
		activation,
		nn.Func(func(x nn.Value) nn.Value { return x.AdaptiveAvgPool2d(2, 4).Flatten().Dropout(0.1) }),
		&nn.LayerNorm{Shape: []int{32}},
		&nn.Linear{In: 32, Out: 3},
	}
}

func own(name string, activation nn.Func) *models.Model {
	return Must(models.Custom(name, ownModule(activation), grey8, 1))
}

func photo() *vision.Image {
	image := &vision.Image{Width: 12, Height: 9, Channels: 1}
	for i := range 12 * 9 {
		image.Pix = append(image.Pix, byte(i*i))
	}
	return image
}

func answer(m *models.Model) models.Prediction { return Must(m.Predict(photo()))[0] }

func graphsIn(dir string) []string { return Must(filepath.Glob(filepath.Join(dir, "*.onnx"))) }

// trained returns the weights after a few steps, and the layers that were timed.
func trained(net *nn.Net, m *randnet.Model) (any, []string) {
	c := m.Config(4, 1)
	c.Profile = true
	plan := Must(net.Training(c))
	defer plan.Close()
	for step := range 3 {
		Must(plan.Backward(m.Batch(4*step, 4*step+4)))
		OK(plan.Update(optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 0.01}))
	}
	var layers []string
	for _, timing := range plan.Profile() {
		layers = append(layers, timing.Layer)
	}
	return Must(net.Weights()), layers
}

func TestAStoredGraphTrainsAsItsSource(t *testing.T) {
	for seed := range uint64(32) {
		source := randnet.Mixed(seed)
		if seed%2 == 0 {
			source = randnet.New(seed, "conv", "dropout", "batchnorm", "dropout").Freeze(3, "")
			source.Layers = append(source.Layers, &nn.BatchNorm{Channels: 1}) // which Forward never calls
		}
		m := &models.Model{Net: source.Net()}
		m.Architecture.Name, m.Kind = "random", models.TensorModel
		dir := t.TempDir()
		OK(m.Save(dir))
		loaded := Must(Must(models.Load(dir)).Clone())
		sameParam := func(a, b *graph.Param) bool { return a.Name == b.Name && a.Frozen == b.Frozen }
		if !slices.EqualFunc(link.Graph(loaded.Net).Params, link.Graph(m.Net).Params, sameParam) {
			t.Fatalf("seed %d: the parameters differ", seed)
		}
		if !reflect.DeepEqual(loaded.Net.Signature(), m.Net.Signature()) {
			t.Errorf("seed %d: the signature is %v, want %v", seed, loaded.Net.Signature(), m.Net.Signature())
		}
		want, wantLayers := trained(m.Net, source)
		if got, layers := trained(loaded.Net, source); !reflect.DeepEqual(got, want) || !slices.Equal(layers, wantLayers) {
			t.Errorf("seed %d: training differs, with the layers %q and %q", seed, layers, wantLayers)
		}
		before := graphsIn(dir)
		if OK(loaded.Save(dir)); !slices.Equal(graphsIn(dir), before) {
			t.Errorf("seed %d: saving it again changed the graph", seed)
		}
	}
}

func TestACustomModelLoadsWithoutItsModule(t *testing.T) {
	m, dir := own("mine", nn.Value.SiLU), t.TempDir()
	m.Labels = []string{"a", "b", "c"}
	OK(m.Save(dir))
	loaded := Must(models.Load(dir))
	if !same(loaded, m) || !reflect.DeepEqual(answer(loaded), answer(m)) || formatOf(dir) != "1" {
		t.Errorf("got %+v, from format %s", loaded.Info, formatOf(dir))
	}

	larger := Must(grey8.With(vision.Preprocess{Crop: 10}))
	WantError(t, Err(loaded.WithPreprocess(larger)), "[1 10 10]", "[1 8 8]")
	Must(Must(models.LoadInto(dir, ownModule(nn.Value.SiLU))).WithPreprocess(larger))
	Must(Must(m.LoadLike(dir)).WithPreprocess(larger))
	if like := Must(own("mine", nn.Value.Tanh).LoadLike(dir)); !reflect.DeepEqual(answer(like), answer(m)) {
		t.Error("LoadLike gave the folder's weights to another network")
	}

	editInfo(dir, `,\s*"graph": "\w+"`, "") // as the release saved it
	if _, err := models.Load(dir); !errors.Is(err, models.ErrCustom) {
		t.Errorf("without its graph: %v", err)
	}
	Must(m.LoadLike(dir))
}

func editInfo(dir, pattern, replacement string) {
	path := filepath.Join(dir, "model.json")
	WriteFile(path, regexp.MustCompile(pattern).ReplaceAll(Must(os.ReadFile(path)), []byte(replacement)))
}

func TestOnlyTheReleasedNamesAreReserved(t *testing.T) {
	released := regexp.MustCompile(`^(convnet|resnet(18|34|50|101|152))$`)
	names := models.Names()
	for _, name := range []string{"convnet", "resnet152", "onnx", names[len(names)/2], names[len(names)-1]} {
		if released.MatchString(name) {
			WantError(t, Err(models.Custom(name, ownModule(nn.Value.ReLU), grey8, 1)), "a name of its own")
			continue
		}
		m, dir := own(name, nn.Value.ReLU), t.TempDir()
		byHand := &models.Model{Net: m.Net}
		byHand.Architecture, byHand.Preprocess = models.Architecture{Name: name, Classes: 3}, grey8
		for _, saved := range []*models.Model{m, byHand} {
			OK(saved.Save(dir))
			if loaded := Must(models.Load(dir)); !same(loaded, m) || formatOf(dir) != "1" || traits.Of(loaded.Architecture).ServedAs != name {
				t.Errorf("%s came back as %+v, from format %s", name, loaded.Info, formatOf(dir))
			}
		}
		editInfo(dir, `,\s*"graph": "\w+"`, "")
		if !errors.Is(Err(models.Load(dir)), models.ErrCustom) || !same(Must(models.LoadInto(dir, ownModule(nn.Value.ReLU))), m) {
			t.Errorf("an older folder of %s is not taken for a user's own", name)
		}
	}
}

func TestAGraphIsReplacedSafely(t *testing.T) {
	old, next, dir, other := own("mine", nn.Value.SiLU), own("mine", nn.Value.Tanh), t.TempDir(), t.TempDir()
	OK(old.Save(dir))
	OK(next.Save(other))
	name := filepath.Base(graphsIn(other)[0])
	for _, step := range []struct {
		from, to string
		want     *models.Model
	}{{name, name, old}, {"model.safetensors", ".next.safetensors", old}, {"model.json", "model.json", next}} {
		WriteFile(filepath.Join(dir, step.to), Must(os.ReadFile(filepath.Join(other, step.from))))
		if !reflect.DeepEqual(answer(Must(models.Load(dir))), answer(step.want)) {
			t.Errorf("once %s is written, the folder holds the wrong model", step.to)
		}
	}

	exported := filepath.Join(dir, "model.onnx")
	OK(next.Export(exported))
	if OK(next.Save(dir)); !slices.Equal(graphsIn(dir), []string{filepath.Join(dir, name), exported}) {
		t.Errorf("another save left %v", graphsIn(dir))
	}
	if OK(small(1).Save(dir)); !slices.Equal(graphsIn(dir), []string{exported}) {
		t.Errorf("a built-in model left %v", graphsIn(dir))
	}
}

func TestBadGraphs(t *testing.T) {
	for want, damage := range map[string]func(dir string){
		"checksum is not":               func(dir string) { WriteFile(graphsIn(dir)[0], []byte("x")) },
		".onnx":                         func(dir string) { OK(os.Remove(graphsIn(dir)[0])) },
		"expected the graph's checksum": func(dir string) { editInfo(dir, `"graph": "`, `"graph": "/../`) },
		`no kind of model called "x"`:   func(dir string) { editInfo(dir, `"format"`, `"kind": "x", "format"`) },
		"each of 4 classes":             func(dir string) { editInfo(dir, `"classes": 3`, `"classes": 4`) },
		"its graph is for [1 8 8]":      func(dir string) { editInfo(dir, `"crop": 8`, `"crop": 9`) },
		"not a model folder":            func(dir string) { OK(os.Remove(filepath.Join(dir, "model.json"))) },
	} {
		dir := t.TempDir()
		OK(own("mine", nn.Value.ReLU).Save(dir))
		damage(dir)
		WantError(t, Err(models.Open(t.Context(), dir, models.OpenConfig{})), want, dir)
	}
}

// The fixture is own("mine", SiLU) with bicubic resizing and three labels. It is never written again.
func TestAFolderOfFormat2Opens(t *testing.T) {
	const dir = "testdata/format2"
	m := Must(models.Load(dir))
	got := answer(m)
	for i, want := range []float64{-0.8107307, -0.16479713, 0.38233557} {
		if math.Abs(float64(got.Scores[i])-want) > 1e-5 {
			t.Errorf("got %+v", got)
		}
	}
	if formatOf(dir) != "2" || !m.Preprocess.Bicubic || m.Label(2) != "c" {
		t.Errorf("got %+v", m.Info)
	}

	var settings []any
	for _, n := range link.Graph(m.Net).Nodes {
		switch attr := n.Attr.(type) {
		case *graph.Param:
			if attr.Frozen {
				settings = append(settings, attr.Name)
			}
		case graph.Norm:
			settings = append(settings, attr.Eps, attr.Momentum)
		case graph.Drop:
			settings = append(settings, attr.Share, attr.Stream)
		}
	}
	if want := "[0.weight 0.bias 1e-05 0.3 0.1 6 1e-05 0]"; fmt.Sprint(settings) != want {
		t.Errorf("training would have %v, want %s", settings, want)
	}
}

// The fixture is testdata/format2, exported. It is never written again.
func TestAnExportedFileOfFormat1Opens(t *testing.T) {
	m := Must(models.Open(t.Context(), "testdata/exported.onnx", models.OpenConfig{}))
	source := Must(models.Load("testdata/format2"))
	if !reflect.DeepEqual(m.Preprocess, source.Preprocess) || !slices.Equal(m.Labels, source.Labels) {
		t.Errorf("got %+v, want %+v", m.Info, source.Info)
	}
	got := answer(m).Scores
	for i, want := range answer(source).Scores {
		if math.Abs(float64(got[i]-want)) > 1e-5 {
			t.Errorf("score %d is %v, want %v", i, got[i], want)
		}
	}
}
