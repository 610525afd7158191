package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
)

// A gpuOpener opens a GPU by its number. The number executor.ByRank means the GPU for this process's rank.
type gpuOpener func(number int) (nn.Device, error)

// A deviceChoice is the value of --device. The zero one is auto.
type deviceChoice struct {
	kind   string // "cpu", "cuda", or "" for auto
	number int    // for cuda: the GPU's number, or executor.ByRank
}

// numbered reports whether the choice is one GPU, as in cuda:1.
func (c deviceChoice) numbered() bool { return c.kind == "cuda" && c.number != executor.ByRank }

func (c deviceChoice) String() string {
	if c.numbered() {
		return fmt.Sprint("cuda:", c.number)
	}
	return c.kind
}

func parseDevice(text string) (deviceChoice, error) {
	text = strings.ToLower(text)
	switch text {
	case "auto":
		return deviceChoice{}, nil
	case "cpu", "cuda":
		return deviceChoice{kind: text, number: executor.ByRank}, nil
	}

	digits, isCUDA := strings.CutPrefix(text, "cuda:")
	number, err := parseInt(digits, 0, 1<<10)
	if !isCUDA || err != nil {
		return deviceChoice{}, errors.New("expected auto, cpu, cuda or cuda:N")
	}
	return deviceChoice{kind: "cuda", number: number}, nil
}

func (a *app) deviceFlag(cmd *cobra.Command) {
	usage := "where to compute: auto, cpu, cuda or cuda:N (default auto); cuda has not been run on a GPU"
	if a.openGPU == nil {
		usage += ", and needs the build in gpu/"
	}
	addFlag(cmd, &a.deviceChoice, "device", "DEVICE", usage, parseDevice)
	completeWith(cmd, "device", []string{"auto", "cpu", "cuda"})
}

// checkBuild refuses --device cuda in a build that runs only on the CPU.
func (a *app) checkBuild() error {
	if a.deviceChoice.kind != "cuda" || a.openGPU != nil {
		return nil
	}
	return fmt.Errorf(`--device %v: this build of gaggle runs only on the CPU: for one that drives NVIDIA GPUs, `+
		`run "GOTOOLCHAIN=go1.27.3 go install -C gpu ./cmd/gaggle" in a checkout (see docs/reference/gpu.md)`, a.deviceChoice)
}

// openDevice returns the device that --device names, which is nil for the CPU.
// Auto falls back to the CPU if the machine has no GPU, but not if it has one that fails to open.
func (a *app) openDevice() (nn.Device, error) {
	choice := a.deviceChoice
	if choice.kind == "cpu" || a.openGPU == nil {
		return nil, a.checkBuild()
	}
	auto := choice.kind == ""
	if auto {
		choice.number = executor.ByRank
	}

	device, err := a.openGPU(choice.number)
	switch {
	case err == nil:
		a.display.Printf("Using %v.", device)
		return device, nil
	case !auto:
		return nil, fmt.Errorf("--device %v: %w", choice, err)
	case errors.Is(err, executor.ErrNoGPU):
		a.display.Printf("Using the CPU, since there is %v.", err)
		return nil, nil
	default:
		return nil, fmt.Errorf("%w; --device cpu would do without the GPU", err)
	}
}

// moveToDevice moves a net to the device that --device names. Auto leaves one in int8 on the CPU.
func (a *app) moveToDevice(net *nn.Net) error {
	if a.deviceChoice.kind == "" && link.StaysOnCPU(net) {
		return nil
	}
	device, err := a.openDevice()
	if err != nil {
		return err
	}
	return net.MoveTo(device)
}
