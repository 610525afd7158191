package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/nn"
)

// A gpuOpener opens a GPU by its number, or else the one for executor.ByRank.
type gpuOpener func(number int) (nn.Device, error)

// A deviceChoice is the value of --device. The zero one is auto.
type deviceChoice struct {
	kind   string // "cpu", "cuda" or ""
	number int
}

func (c deviceChoice) numbered() bool { return c.kind == "cuda" && c.number != executor.ByRank }

func (c deviceChoice) String() string {
	if c.numbered() {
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
	usage := "where to compute: auto, cpu, cuda or cuda:N (default auto); cuda has not been run on a GPU"
	if a.openGPU == nil {
		usage += ", and needs the build in gpu/"
	}
	addFlag(cmd, &a.deviceChoice, "device", "DEVICE", usage, parseDevice)
	declare(cmd.RegisterFlagCompletionFunc("device", cobra.FixedCompletions([]string{"auto", "cpu", "cuda"}, cobra.ShellCompDirectiveNoFileComp)))
}

// checkBuild refuses a GPU that this build could not drive on any machine.
func (a *app) checkBuild() error {
	if a.deviceChoice.kind != "cuda" || a.openGPU != nil {
		return nil
	}
	return fmt.Errorf(`--device %v: this build of gaggle runs only on the CPU: for one that drives NVIDIA GPUs, `+
		`run "GOTOOLCHAIN=go1.27.3 go install -C gpu ./cmd/gaggle" in a checkout (see docs/gpu.md)`, a.deviceChoice)
}

// openDevice returns what --device names, which is nil for the CPU. Where auto had a choice, it says what it took.
func (a *app) openDevice() (nn.Device, error) {
	c := a.deviceChoice
	if c.kind == "cpu" || a.openGPU == nil {
		return nil, a.checkBuild()
	}
	auto := c.kind == ""
	if auto {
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
