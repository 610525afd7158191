package interop

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/kernel"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestTwentyStepsMatchPyTorch(t *testing.T) {
	need(t, Err(os.Stat(peers.FashionMNIST)))
	dir := t.TempDir()
	cases := []struct {
		LayerSize, Batch int
		Decay            float64
	}{{192, 16, 5e-4}, {192, 64, 5e-4}, {37, 13, 0.05}}
	python(t, "torch", "convnet.py", cases, nil, "train", dir)

	type scores struct{ Distance, Loss, Accuracy float64 }
	type run struct {
		Case int
		Dir  string
		ours scores
	}
	var runs []run
	for i, c := range cases {
		for _, set := range kernel.Offered() {
			ranks := 1 + (i+int(set))%3
			r := run{Case: i, Dir: filepath.Join(dir, fmt.Sprintf("case %d, %v, %d ranks", i, set, ranks))}
			train := exec.Command(gaggle(), "run", "-n", fmt.Sprint(ranks), "--", gaggle(), "train", "--data", peers.FashionMNIST, "--out", r.Dir,
				"--init", filepath.Join(dir, fmt.Sprintf("first%d.safetensors", i)), "--no-shuffle", "--max-steps", "20",
				"--batch-size", fmt.Sprint(c.Batch), "--weight-decay", fmt.Sprint(c.Decay))
			eval := exec.Command(gaggle(), "eval", r.Dir, "--data", peers.FashionMNIST, "--json")
			train.Env = append(os.Environ(), "GAGGLE_CPU="+set.String())
			eval.Env = train.Env
			output(t, train)
			OK(json.Unmarshal(output(t, eval), &r.ours))
			runs = append(runs, r)
		}
	}

	var theirs []scores
	python(t, "torch", "convnet.py", runs, &theirs, "check", dir)
	for i, r := range runs {
		t.Logf("%s: the farthest weight is %.2g from PyTorch's", filepath.Base(r.Dir), theirs[i].Distance)
		if theirs[i].Distance > 1e-4 || math.Abs(r.ours.Loss-theirs[i].Loss) > 1e-5 || math.Abs(r.ours.Accuracy-theirs[i].Accuracy) > 3e-4 {
			t.Errorf("%s: Gaggle has %+v and PyTorch %+v", filepath.Base(r.Dir), r.ours, theirs[i])
		}
	}
}

func TestFilesMatchPyTorch(t *testing.T) {
	dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	floats := make([]float32, 20_000)
	halves, brains := make([]tensor.Float16, len(floats)), make([]tensor.BFloat16, len(floats))
	for i := range floats {
		floats[i] = float32(math.Ldexp(float64(r.IntN(1<<14)-1<<13), r.IntN(50)-42)) // few bits, so there are ties
		halves[i], brains[i] = tensor.ToFloat16(floats[i]), tensor.ToBFloat16(floats[i])
	}
	tensors := map[string]tensor.Tensor{
		"float32": tensor.Of(floats), "bool": tensor.Of([]bool{true, false, true}), "int8": tensor.Of([]int8{-1}),
		"empty": tensor.Of([]int16{}, 0, 3), "float64": tensor.Of([]float64{1, 2, 3, 4, 5, 6}, 2, 3),
		"scalar": Must(tensor.FromBytes(tensor.I64, []int{}, []byte{7, 0, 0, 0, 0, 0, 0, 0})),
	}
	OK(safetensors.WriteFile(filepath.Join(dir, "ours.safetensors"), tensors))

	python(t, "torch", "formats.py", nil, nil, dir)

	tensors["float16 rounded"], tensors["bfloat16 rounded"] = tensor.Of(halves), tensor.Of(brains)
	theirs := Must(safetensors.ReadFile(filepath.Join(dir, "theirs.safetensors")))
	for name, want := range tensors {
		if !reflect.DeepEqual(theirs[name], want) {
			t.Errorf("%s came back from PyTorch as another %v", name, theirs[name])
		}
	}
}
