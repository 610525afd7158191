package nn_test

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/nn"
)

// An offset adds a parameter through a batch norm, which has no rows to take statistics from, and so no gradient.
type offset struct {
	P    *nn.Parameter
	Norm *nn.BatchNorm
}

func (o *offset) Forward(x nn.Value) nn.Value { return x.Add(o.Norm.Forward(o.P.Value(x))) }

func TestTheErrorListsWhatToFreeze(t *testing.T) {
	linear := func() nn.Module { return &nn.Linear{In: 3, Out: 3} }
	normOfWeights := &offset{&nn.Parameter{Shape: []int{3}, Std: 1}, &nn.BatchNorm{Channels: 3}}
	model := nn.Sequential{
		nn.Sequential{linear(), linear()},
		nn.Sequential{linear(), normOfWeights, linear()},
	}
	net := Must(nn.New(model, nn.Config{Input: []int{3}}))
	_, err := net.Training(nn.TrainingConfig{})
	WantError(t, err, "BatchNorm")
	_, list, _ := strings.Cut(err.Error(), ": freeze ")
	if list != "1.1" {
		t.Fatalf("the error is %q", err)
	}
	Must(net.Training(nn.TrainingConfig{Freeze: strings.Split(list, ",")})).Close()
}
