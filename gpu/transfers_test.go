package gpu

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"

	"github.com/gaggle-ml/gaggle/gpu/internal/lower"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
)

// A spy is the Go backend. It records the size of each upload of more than a few values, or fails them all.
type spy struct {
	compute.Backend
	failure error

	mu    sync.Mutex
	sizes []int
}

func newSpy() *spy { return &spy{Backend: Must(gobackend.New("no_probe"))} }

func (s *spy) BufferFromFlatData(device compute.DeviceNum, flat any, shape shapes.Shape) (compute.Buffer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return nil, s.failure
	}
	if shape.Size() > 100 { // more than the labels, or the optimizer's coefficients
		s.sizes = append(s.sizes, shape.Size())
	}
	return s.Backend.BufferFromFlatData(device, flat, shape)
}

func TestAStepUploadsOnlyTheNextBatch(t *testing.T) {
	s := newSpy()
	net := moved(convNet().Net, lower.NewDevice(s, "spy"))
	plan := training(t, net, nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 4}})
	step := func(b nn.Batch, next []float32) []int {
		s.sizes, b.Next = nil, next
		Must(plan.Backward(b))
		OK(plan.Update(sgd))
		return s.sizes
	}
	second, third := noise(net, 2, 4), noise(net, 3, 4)
	step(noise(net, 1, 4), second.Input)
	if got := step(second, third.Input); !slices.Equal(got, []int{len(third.Input)}) {
		t.Errorf("a step uploads arrays of sizes %v, want only the next input", got)
	}
	if got := step(third, nil); got != nil {
		t.Errorf("the last step uploads arrays of sizes %v, want none", got)
	}
}

func TestAFullDeviceSaysWhatToDo(t *testing.T) {
	s := newSpy()
	full := lower.NewDevice(s, "cuda:3")
	net := moved(convNet().Net, full)
	plan := training(t, net, nn.TrainingConfig{})
	s.failure = errors.New("Out of memory while trying to allocate 1 GiB.\nA table of buffers")
	const want = "cuda:3: Out of memory while trying to allocate 1 GiB: use a smaller batch"
	WantError(t, Err(plan.Backward(noise(net, 0, 1))), want)
	other := convNet().Net
	if WantError(t, other.MoveTo(full), want); other.Device() != nil {
		t.Error("a net that could not move has left the CPU")
	}
}
