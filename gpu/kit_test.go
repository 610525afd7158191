package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/go-xla/compute/xla"

	"github.com/gaggle-ml/gaggle/cli"
	"github.com/gaggle-ml/gaggle/gpu/internal/lower"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// With GAGGLE_TEST_CUDA set, the tests use a real GPU, and fail without one. check/check.py sets it.
var onCUDA = os.Getenv("GAGGLE_TEST_CUDA") != ""

// device is a GPU, or else XLA's plugin for the CPU if GAGGLE_TEST_XLA names its file, or else compute's Go backend.
var device = sync.OnceValue(func() nn.Device { return Must(openForTest(0)) })

func openForTest(number int) (nn.Device, error) {
	if os.Getenv("GAGGLE_GPU_SHARE") != "" { // for the log of a trial
		fmt.Fprintln(os.Stderr, Must(clientOptions(0)))
	}
	if onCUDA {
		return Open(number)
	}
	if plugin := os.Getenv("GAGGLE_TEST_XLA"); plugin != "" {
		backend, err := xla.NewWithOptions(plugin+",shared_buffers=false", nil) // a GPU shares none
		return lower.NewDevice(backend, "cuda:0"), err
	}
	backend, err := gobackend.New("no_probe")
	return lower.NewDevice(backend, "cuda:0"), err
}

// asCommand makes this binary the command, with the device of the tests or, if it is "as built", with Open.
const asCommand = "GAGGLE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	open := openForTest
	switch os.Getenv(asCommand) {
	case "":
		m.Run()
		return
	case "as built":
		open = Open
	}
	os.Exit(cli.Main(open))
}

func moved(net *nn.Net, d nn.Device) *nn.Net {
	OK(net.MoveTo(d))
	return net
}

type tensors = map[string]tensor.Tensor

// A gauge holds the device's results to the CPU's, and logs the greatest error of each kind.
type gauge struct {
	*testing.T
	worst  map[string]float64
	limits map[string]float64 // for the kinds that do not have the usual one
}

const usualLimit = 1e-4

func newGauge(t *testing.T) *gauge {
	g := &gauge{t, map[string]float64{}, map[string]float64{}}
	t.Cleanup(func() {
		for _, kind := range slices.Sorted(maps.Keys(g.worst)) {
			t.Logf("greatest error of the %s: %.2g", kind, g.worst[kind])
		}
	})
	return g
}

func (g *gauge) record(kind, where string, e float64) {
	g.Helper()
	limit := cmp.Or(g.limits[kind], usualLimit)
	if g.worst[kind] = max(g.worst[kind], e); !(e <= limit) {
		g.Errorf("%s: the error of the %s is %.3g, and the limit %v", where, kind, e, limit)
	}
}

func greatest(x []float32) (size float64) {
	for _, v := range x {
		size = max(size, math.Abs(float64(v)))
	}
	return size
}

// values measures the greatest difference against the greatest value, or against floor if that is more.
func (g *gauge) values(kind, where string, got, want []float32, floor float64) {
	g.Helper()
	if len(got) != len(want) {
		g.Fatalf("%s: the %s have %d values, want %d", where, kind, len(got), len(want))
	}
	differences := make([]float32, len(got))
	for i := range got {
		differences[i] = got[i] - want[i]
	}
	g.record(kind, where, greatest(differences)/max(greatest(want), floor, 1e-30))
}

// tensors measures each against its own size, or a tenth of the greatest's: a gradient that cancels is all rounding.
func (g *gauge) tensors(kind, where string, got, want tensors) {
	g.Helper()
	names := slices.Sorted(maps.Keys(want))
	if found := slices.Sorted(maps.Keys(got)); !slices.Equal(found, names) || len(names) == 0 {
		g.Fatalf("%s: the %s are %v, want %v", where, kind, found, names)
	}
	size := 0.0
	for _, t := range want {
		values, _ := tensor.Values[float32](t)
		size = max(size, greatest(values))
	}
	for _, name := range names {
		if values, err := tensor.Values[float32](want[name]); err == nil {
			g.values(kind, where+", "+name, Must(tensor.Values[float32](got[name])), values, size/10)
		} else if !slices.Equal(got[name].Bytes(), want[name].Bytes()) {
			g.Errorf("%s: the count %s differs", where, name)
		}
	}
}

func (g *gauge) score(where string, got, want nn.Score) {
	g.Helper()
	if g.record("losses", where, math.Abs(got.Loss-want.Loss)/max(math.Abs(want.Loss), 1)); got.Correct != want.Correct {
		g.Errorf("%s: %d rows are correct, want %d", where, got.Correct, want.Correct)
	}
}
