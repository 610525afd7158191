package models_test

import (
	"runtime"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
)

func TestResNet50(t *testing.T) {
	net, count := Must(models.New(models.Architecture{Name: "resnet50"}, 1)).Net, 0
	for name, w := range Must(net.Weights()) {
		if strings.HasSuffix(name, ".weight") || strings.HasSuffix(name, ".bias") {
			count += w.Len()
		}
	}
	if count != 25_557_032 {
		t.Errorf("it has %d parameters, want torchvision's 25,557,032", count)
	}
	if runtime.GOOS == "linux" {
		WantError(t, Err(net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 1 << 20}})), "a batch of 1048576 needs", "GB")
	}
	WantError(t, Err(models.NewResNet(19, 10)), "depth 19")
}

func TestAResNetLearnsAtAnySize(t *testing.T) {
	for _, shape := range [][]int{{3, 1, 1}, {3, 33, 9}} {
		net := Must(nn.New(Must(models.NewResNet(18, 3)), nn.Config{Input: shape}))
		plan := Must(net.Training(nn.TrainingConfig{PlanConfig: nn.PlanConfig{MaxBatch: 4}, Freeze: []string{"layer4"}}))
		b := nn.Batch{Input: make([]float32, 4*3*shape[1]*shape[2]), Labels: []int{0, 1, 2, 1}}
		for i := range b.Input {
			b.Input[i] = float32(i*i%17) / 17
		}
		before := Must(plan.Backward(b))
		OK(plan.Update(optim.SGD{LR: 1e-4, Clip: 1}))
		if after := Must(plan.Backward(b)); !(after.Loss < before.Loss) {
			t.Errorf("at %v, a small step took the loss from %v to %v", shape, before.Loss, after.Loss)
		}
		plan.Close()
	}
}
