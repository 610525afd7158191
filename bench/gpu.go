package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// gpuToolchain is the Go that the module gpu needs.
const gpuToolchain = "GOTOOLCHAIN=go1.27.3"

// noTF32 returns settings that keep cuDNN and cuBLAS to float32. They also turn off XLA's own Triton kernels for
// matrix products, which would ignore the first setting.
func noTF32() []string {
	return []string{
		"NVIDIA_TF32_OVERRIDE=0",
		"XLA_FLAGS=--xla_gpu_enable_triton_gemm=false " + os.Getenv("XLA_FLAGS"),
	}
}

// gpu compares a GPU's results with the CPU's, and then times ResNet-50's training on it.
func (b *bench) gpu() error {
	binary := filepath.Join(b.dir, "gaggle-gpu")
	if err := b.runInGPUModule(newCommand("go", "build", "-o", binary, "./cmd/gaggle")); err != nil {
		return err
	}
	gaggle := newCommand(binary, "--json")

	// This says what the machine lacks, more plainly than a failed test would.
	if _, err := b.run(gaggle.withArgs("bench", "infer", "--device", "cuda")); err != nil {
		return err
	}

	tests := newCommand("go", "test", "-v", "-count=1", "-timeout=1h", ".")
	testErr := b.runInGPUModule(tests.withEnv(noTF32()...).withEnv("GAGGLE_TEST_CUDA=1"))
	agreement := soloRow("Outputs, gradients and weights on the GPU, as on the CPU", math.NaN())
	b.report.add(agreement.judged("agree", testErr == nil))

	tf32Err := b.gpuSpeed(gaggle, "TF32 convolutions", nil)
	float32Err := b.gpuSpeed(gaggle, "float32 throughout", noTF32())
	return errors.Join(testErr, tf32Err, float32Err)
}

// runInGPUModule runs the go command in the module gpu, and shows its output as progress.
func (b *bench) runInGPUModule(c command) error {
	cmd := b.prepare(c.withEnv(gpuToolchain, "CGO_ENABLED=1"))
	cmd.Dir = filepath.Join(peers.Root(), "gpu")
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%v: %w", c, err)
	}
	return nil
}

// gpuSpeed gives both sides the same environment. Their defaults agree: only convolutions use TF32.
// The peer is the machine's own PyTorch. Its tensors are on the GPU, so it does without jemalloc.
func (b *bench) gpuSpeed(gaggle command, precision string, env []string) error {
	const (
		rounds = 3
		batch  = "64"
		target = 1
	)
	what := fmt.Sprintf("resnet50 training on the GPU, batch %s, %s", batch, precision)
	ours := gaggle.withArgs("bench", "train", "--device", "cuda",
		"--model", "resnet50", "--batch-size", batch, "--seconds", "5")
	peer := newCommand("python3", "-B", peers.Script("resnet_cuda.py"), "resnet50", batch, "224")
	return b.compareRates(what, rounds, target,
		b.throughputOf("Gaggle", ours.withEnv(env...)), b.throughputOf("PyTorch", peer.withEnv(env...)))
}
