package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// gpuToolchain is the Go that the module gpu needs.
const gpuToolchain = "GOTOOLCHAIN=go1.27.3"

// noTF32 keeps cuDNN and cuBLAS to float32, and XLA from writing matrix products of its own, which would not be.
func noTF32() []string {
	return []string{"NVIDIA_TF32_OVERRIDE=0", "XLA_FLAGS=--xla_gpu_enable_triton_gemm=false " + os.Getenv("XLA_FLAGS")}
}

func (b *bench) commandWith(env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Env = slices.Concat(os.Environ(), env)
	return cmd
}

func (b *bench) goInGPU(env []string, args ...string) error {
	cmd := b.commandWith(append(env, gpuToolchain, "CGO_ENABLED=1"), "go", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(peers.Root(), "gpu"), os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%v: %w", cmd, err)
	}
	return nil
}

// gpu compares a GPU's results with the CPU's, and then times ResNet-50's training on it.
func (b *bench) gpu() error {
	gaggle := filepath.Join(b.dir, "gaggle-gpu")
	if err := b.goInGPU(nil, "build", "-o", gaggle, "./cmd/gaggle"); err != nil {
		return err
	}
	// This says what the machine lacks, more plainly than a failed test would.
	if _, err := measure(b.commandWith(nil, gaggle, "--json", "bench", "infer", "--device", "cuda")); err != nil {
		return err
	}
	compared := b.goInGPU(append(noTF32(), "GAGGLE_TEST_CUDA=1"), "test", "-v", "-count=1", "-timeout=1h", ".")
	b.rows = append(b.rows, row{what: "outputs, gradients and weights on the GPU", target: "as on the CPU", met: compared == nil})
	return errors.Join(compared, b.gpuSpeed(gaggle, "TF32 convolutions", nil), b.gpuSpeed(gaggle, "float32 throughout", noTF32()))
}

// gpuSpeed gives both sides the same environment. Their defaults agree: only convolutions use TF32.
func (b *bench) gpuSpeed(gaggle, precision string, env []string) error {
	const batch = "64"
	what := fmt.Sprintf("resnet50 training on the GPU, batch %s, %s", batch, precision)
	x, y, err := b.alternate(what, 3,
		func() (outcome, error) {
			return measure(b.commandWith(env, gaggle, "--json", "bench", "train", "--device", "cuda", "--model", "resnet50", "--batch-size", batch, "--seconds", "5"))
		},
		func() (outcome, error) {
			return measure(b.commandWith(env, "python3", "-B", peers.Script("resnet_cuda.py"), "resnet50", batch, "224"))
		})
	if err == nil {
		b.speedUp(what+", images/s (PyTorch)", fmt.Sprintf("%.1f", x), fmt.Sprintf("%.1f", y), x/y, 1)
	}
	return err
}
