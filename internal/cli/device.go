package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/executor"
	"github.com/gaggle-ml/gaggle/nn"
)

// A GPUOpener opens a GPU by its number, or else the one for executor.ByRank.
type GPUOpener func(number int) (nn.Device, error)

// A deviceChoice is the value of --device. The zero one is auto.
type deviceChoice struct {
	kind   string // "cpu", "cuda" or ""
	number int
}

func (c deviceChoice) String() string {
	if c.kind == "cuda" && c.number != executor.ByRank {
		return fmt.Sprint("cuda:", c.number)
	}
	return c.kind
}

func parseDevice(text string) (deviceChoice, error) {
	switch text = strings.ToLower(text); text {
	case "auto":
		return deviceChoice{}, nil
	case "cpu", "cuda":
		return deviceChoice{text, executor.ByRank}, nil
	}
	digits, numbered := strings.CutPrefix(text, "cuda:")
	if number, err := parseInt(digits, 0, 1<<10); numbered && err == nil {
		return deviceChoice{"cuda", number}, nil
	}
	return deviceChoice{}, errors.New("expected auto, cpu, cuda or cuda:N")
}

func (a *app) deviceFlag(cmd *cobra.Command) {
	usage := "where to compute: auto, cpu, cuda or cuda:N (default auto); cuda has not yet been run on a real GPU"
	if a.openGPU == nil {
		usage += ", and needs the build in gpu/"
	}
	addFlag(cmd, &a.deviceChoice, "device", "DEVICE", usage, parseDevice)
	declare(cmd.RegisterFlagCompletionFunc("device", cobra.FixedCompletions([]string{"auto", "cpu", "cuda"}, cobra.ShellCompDirectiveNoFileComp)))
}

var errPlainBuild = errors.New(`this build of gaggle runs only on the CPU: for one that drives NVIDIA GPUs, run "go install ./cmd/gaggle" in the folder gpu of the source (see docs/gpu.md)`)

// openDevice returns what --device names, which is nil for the CPU. Where auto had a choice, it says what it took.
func (a *app) openDevice() (nn.Device, error) {
	c := a.deviceChoice
	auto := c.kind == ""
	switch {
	case c.kind == "cpu" || auto && a.openGPU == nil:
		return nil, nil
	case a.openGPU == nil:
		return nil, fmt.Errorf("--device %v: %w", c, errPlainBuild)
	case auto:
		c.number = executor.ByRank
	}
	d, err := a.openGPU(c.number)
	switch {
	case err == nil:
		a.display.Printf("Using %v.", d)
		return d, nil
	case !auto:
		return nil, fmt.Errorf("--device %v: %w", c, err)
	case errors.Is(err, executor.ErrNoGPU):
		a.display.Printf("Using the CPU, since there is %v.", err)
		return nil, nil
	}
	return nil, fmt.Errorf("%w; --device cpu would do without the GPU", err)
}

// place moves a net to what --device names.
func (a *app) place(net *nn.Net) error {
	d, err := a.openDevice()
	if err != nil {
		return err
	}
	return net.MoveTo(d)
}
