package nn_test

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
)

func TestTheErrorListsWhatToFreeze(t *testing.T) {
	linear := func() nn.Module { return &nn.Linear{In: 3, Out: 3} }
	model := nn.Sequential{
		nn.Sequential{linear(), linear()},
		nn.Sequential{linear(), nn.Func(nn.Value.HardSwish), linear()},
	}
	net := Must(nn.New(model, nn.Config{Input: []int{3}}))
	_, err := net.Training(nn.TrainingConfig{})
	WantError(t, err, "HardSwish")
	_, list, _ := strings.Cut(err.Error(), ": freeze ")
	if list != "0,1.0" {
		t.Fatalf("the error is %q", err)
	}
	Must(net.Training(nn.TrainingConfig{Freeze: strings.Split(list, ",")})).Close()
}
