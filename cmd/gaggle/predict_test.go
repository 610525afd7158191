package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

type tensors = map[string]tensor.Tensor

// lookUp writes a model that gives row i of a table as {i, 10 i}, times a scale for each token.
func (s *shell) lookUp(file string) {
	var b graph.Builder
	free, symbols := []int{graph.Unknown, graph.Unknown}, []string{"batch", "tokens", ""}
	ids, scale := b.Input("ids", tensor.I64, free, symbols[:2]), b.Input("scale", tensor.F32, free, symbols[:2])
	rows := b.Add(graph.Gather, 0, b.Param(&graph.Param{Name: "table", Shape: []int{3, 2}}), ids)
	b.Output("vectors", b.Add(graph.Mul, nil, rows, b.Add(graph.Unsqueeze, nil, scale, b.Ints(2))), symbols)
	b.Output("best", b.Add(graph.ArgMax, graph.Arg{Axis: 1}, scale), symbols[:1])
	OK(b.Err)
	net := Must(link.NewNet(&b.Graph, tensors{"table": tensor.Of([]float32{0, 0, 1, 10, 2, 20}, 3, 2)}))
	OK(onnx.WriteFile(s.path(file), &onnx.Model{Net: net.(*nn.Net)}))
}

// imageNet writes a model of grey 8×8 images, as a file that says nothing of its preprocessing.
func (s *shell) imageNet(file string, last nn.Module) {
	layers := nn.Sequential{nn.Func(nn.Value.Flatten), &nn.Linear{In: 64, Out: 10}, last}
	OK(onnx.WriteFile(s.path(file), &onnx.Model{Net: Must(nn.New(layers, nn.Config{Input: []int{1, 8, 8}}))}))
}

type port struct {
	Name, DType string
	Shape       []int
	Symbols     []string
	Data        []float32
}

type description struct {
	Inputs, Outputs []port
	Parameters      int
	Labels          []string
	Preprocess      struct{ Mean []float64 }
}

// describe decodes the first line of a command that gives ports.
func (s *shell) describe(line string) (d description) {
	s.Helper()
	OK(json.NewDecoder(strings.NewReader(s.run(line + " --json").stdout.String())).Decode(&d))
	return d
}

func (s *shell) prints(line string, parts ...string) {
	s.Helper()
	p := s.run(line)
	text := strings.Join(strings.Fields(p.stderr.String()+p.stdout.String()), " ")
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%s printed %q, want %q", line, text, part)
		}
	}
}

func TestAModelOfTensorsFromFileToRegistry(t *testing.T) {
	s := newShell(t)
	s.lookUp("table.onnx")
	shown := s.describe("models show table.onnx")
	wantInput := port{Name: "ids", DType: "int64", Shape: []int{-1, -1}, Symbols: []string{"batch", "tokens"}}
	if !reflect.DeepEqual(shown.Inputs[0], wantInput) || len(shown.Outputs) != 2 || shown.Parameters != 6 {
		t.Errorf("showed %+v", shown)
	}
	s.prints("models show table.onnx", "output vectors float32 [batch, tokens, 2]", "can be batched")

	// There are more rows than one plan takes, in types that are not the model's.
	const rows = 21
	OK(npy.WriteArchiveFile(s.path("in.npz"), tensors{
		"ids":   tensor.Of(slices.Repeat([]int32{2, 1}, rows), rows, 2),
		"scale": tensor.Of(slices.Repeat([]float64{0.1, 3}, rows), rows, 2),
	}))
	want := tensors{
		"vectors": tensor.Of(slices.Repeat([]float32{0.2, 2, 3, 30}, rows), rows, 2, 2),
		"best":    tensor.Of(slices.Repeat([]int64{1}, rows)),
	}
	s.prints("predict table.onnx --inputs in.npz", `"ids" from int32 to int64`, "vectors float32[21 2 2] 0.2 2 3 30 0.2 2 …")
	s.run("models import table.onnx --model-dir r")
	s.run("models import table.onnx --model-dir r")
	s.run("models promote 2 --model-dir r")
	s.prints("models list --model-dir r", "table 2 live")
	OK(os.Mkdir(s.path("lone"), 0o777))
	s.run("models export r/table -o lone/again.onnx")
	for _, model := range []string{"table.onnx", "r/table", "lone"} {
		s.run("predict " + model + " --inputs in.npz --outputs out.safetensors")
		if got := Must(safetensors.ReadFile(s.path("out.safetensors"))); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %v", model, got)
		}
	}

	s.prints("bench infer --model r/table --dim tokens=3 --dim batch=2 --seconds 0 --profile", "plain", "batch 2", "rows/s")
}

func TestRefusalsOfAModelOfTensors(t *testing.T) {
	s := newShell(t)
	s.lookUp("m.onnx")
	Stripes(20).WriteIDX(s.path("d"), nil)
	one := tensor.Of([]float32{1}, 1, 1)
	for name, inputs := range map[string]tensors{
		"far":   {"ids": tensor.Of([]int64{3}, 1, 1), "scale": one},
		"half":  {"ids": tensor.Of([]float64{1.5}, 1, 1), "scale": one},
		"huge":  {"scale": tensor.Of([]float64{1e300}, 1, 1)},
		"short": {"ids": tensor.Of([]int64{1}, 1, 1)},
	} {
		OK(npy.WriteArchiveFile(s.path(name+".npz"), inputs))
	}
	WriteFile(s.path("text.npz"), []byte("1,2,3"))
	s.prints("bench train --model m.onnx --dim tokens=1 --seconds 0", "rows/s")

	for line, want := range map[string]string{
		"predict m.onnx --inputs far.npz":      "out of range",
		"predict m.onnx --inputs half.npz":     "expected int64, found float64 with the value 1.5",
		"predict m.onnx --inputs huge.npz":     "1e+300",
		"predict m.onnx --inputs short.npz":    `"scale"`,
		"predict m.onnx --inputs far.npy":      "the model has 2 inputs",
		"predict m.onnx --inputs text.npz":     "not an archive",
		"predict m.onnx d":                     "give them with --inputs",
		"models show m.onnx --mean 0.5":        "do not apply",
		"eval m.onnx --data d":                 "not a classifier",
		"train --init m.onnx --data d --out x": "not a classifier",
	} {
		s.fails(line, 1, want)
	}
	for line, want := range map[string]string{
		"predict m.onnx --inputs far.csv":                                        ".npz, .npy or .safetensors",
		"predict m.onnx --inputs far.npz --outputs no/x.npz":                     "no such file",
		"predict m.onnx --inputs far.npz --top 2":                                "is for images",
		"predict m.onnx d --inputs far.npz":                                      "not both",
		"models export m.onnx -o d":                                              "it is a folder",
		"serve --model-dir d --mean 0.5":                                         "are for a MODEL",
		"bench infer --model absent.onnx":                                        "no such file",
		"bench infer --model m.onnx":                                             "give --dim tokens=N",
		"bench infer --model m.onnx --dim length=3":                              `["batch" "tokens"]`,
		"bench infer --model m.onnx --dim tokens=1 --dim batch=2 --batch-size 3": "fixes the batch at 2",
	} {
		s.fails(line, 2, want)
	}
}

func (s *shell) photos() {
	for i, name := range []string{"=1+1.png", "photos/a.png", "photos/deep/b,c.png", "photos/.hidden.png"} {
		WriteFile(s.path(name), Stripes(9).PNG(i))
	}
	WriteFile(s.path("photos/notes.txt"), []byte("no image"))
}

func TestAClassifierFromElsewhere(t *testing.T) {
	s := newShell(t)
	s.imageNet("bare.onnx", nn.Func(nn.Value.Softmax))
	s.photos()
	WriteFile(s.path("photos/cut.png"), Stripes(1).PNG(0)[:50])
	WriteFile(s.path("labels.txt"), []byte("@a\n@b\n@c\n@d\n@e\n@f\n@g\n@h\n@i\n@j\n"))
	s.prints("models export bare.onnx --labels labels.txt --mean 0.25 -o m.onnx", "assumed")
	if shown := s.describe("models show m.onnx"); len(shown.Labels) != 10 || shown.Preprocess.Mean[0] != 0.25 {
		t.Errorf("showed %+v", shown)
	}

	s.fails("predict m.onnx --csv =1+1.png photos", 2, "would be overwritten")
	p := s.start("predict m.onnx =1+1.png photos --top 99 --csv out.csv --json")
	if p.status() != 1 || strings.Count(p.stderr.String(), "\n") != 1 || !strings.Contains(p.stderr.String(), "cut.png") {
		t.Fatalf("a damaged image gave status %d and %q", p.status(), &p.stderr)
	}
	table := Must(csv.NewReader(strings.NewReader(string(Must(os.ReadFile(s.path("out.csv")))))).ReadAll())
	if len(table) != 4 || table[0][30] != "probability_10" || table[1][0] != "'=1+1.png" || table[3][0] != filepath.FromSlash("photos/deep/b,c.png") {
		t.Fatalf("the table is %q", table)
	}
	for i, r := range p.lines() {
		sorted := slices.Sorted(slices.Values(r.Scores))
		for place, top := range r.Top {
			if math.Abs(top.Probability-sorted[9-place]) > 1e-6 || r.Scores[top.Class] != sorted[9-place] {
				t.Errorf("place %d of %+v is wrong", place, r)
			}
		}
		if len(r.Top) != 10 || table[1+i][2] != "'"+r.Label.(string) {
			t.Errorf("printed %+v, and wrote %q", r, table[1+i])
		}
	}
	if same := s.result("predict bare.onnx =1+1.png --mean 0.25"); !slices.Equal(same.Scores, p.lines()[0].Scores) {
		t.Errorf("the flags and the exported file give %v and %v", same.Scores, p.lines()[0].Scores)
	}
	s.fails("predict m.onnx =1+1.png --image-size 9", 1, "[1 8 8]")
}

func TestAnONNXClassifierTrainsFurther(t *testing.T) {
	s := newShell(t)
	Stripes(300).WriteIDX(s.path("d"), nil)
	s.run("train --data d --out first --max-steps 1")
	s.run("models export first -o first.onnx")
	s.run("train --init first.onnx --data d --epochs 4 --out second")
	if before, after := s.result("eval first.onnx --data d"), s.result("eval second --data d"); before.Accuracy > 0.6 || after.Accuracy < 0.9 {
		t.Errorf("the accuracy went from %v to %v", before.Accuracy, after.Accuracy)
	}
	s.prints("train --init first.onnx --data d --classes 12 --max-steps 1 --out third", "new, with 12 classes")
	s.prints("bench train --model first.onnx --seconds 0", "images/s")
}

func TestEmbeddingPhotos(t *testing.T) {
	s := newShell(t)
	s.imageNet("m.onnx", nn.Func(nn.Value.Tanh))
	s.photos()
	one := s.describe("predict m.onnx photos/deep").Outputs[0]
	s.run("predict m.onnx photos --outputs all.npz")
	all := Must(npy.ReadArchiveFile(s.path("all.npz")))[one.Name]
	if all.String() != "float32[2 10]" || !slices.Equal(Must(tensor.Values[float32](all))[10:], one.Data) {
		t.Errorf("wrote %v, and printed %+v", all, one)
	}

	OK(npy.WriteArchiveFile(s.path("in.npz"), tensors{"arr_0": tensor.Of(make([]float32, 64), 1, 1, 8, 8)}))
	s.prints("predict m.onnx --inputs in.npz", `Taking the array "arr_0"`)
	var lone bytes.Buffer
	OK(npy.Write(&lone, tensor.Of(make([]float64, 128), 2, 1, 8, 8)))
	WriteFile(s.path("in.npy"), lone.Bytes())
	s.prints("predict m.onnx --inputs in.npy", "float32[2 10]")
	s.run("models import m.onnx --model-dir r")
	s.fails("predict r/m photos --top 3", 1, "not a classifier")
	s.fails("predict r/m r", 1, "no images")

	// An export beside the versions does not stand in for a live one that is lost.
	s.run("models export r/m -o r/m/old.onnx")
	OK(os.RemoveAll(s.path("r/m/1")))
	s.fails("predict r/m photos", 1, "not a model folder")
}

func TestTrainingDoesNotAssumeWhatTheFlagsGive(t *testing.T) {
	s := newShell(t)
	Stripes(20).WriteIDX(s.path("d"), nil)
	net := Must(nn.New(models.NewConvNet(4, 10), nn.Config{Input: []int{1, 28, 28}}))
	OK(onnx.WriteFile(s.path("m.onnx"), &onnx.Model{Net: net}))
	said := s.run("train --init m.onnx --data d --out x --max-steps 1 --mean 0.5").stderr.String()
	if !strings.Contains(said, "std [0.3081]") || strings.Contains(said, "0.1307") {
		t.Errorf("it said %q", said)
	}
}
