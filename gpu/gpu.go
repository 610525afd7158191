// Package gpu runs Gaggle's networks on NVIDIA GPUs, through XLA. It has not been run on one.
//
// Open a device once, and move a net to it with [nn.Net.MoveTo], or give it to a server in its Config. Training,
// checkpoints and model folders are then as they are on the CPU.
//
// XLA comes as a PJRT plugin, which must be on disk already: this package downloads nothing. It looks in the folders
// of PJRT_PLUGIN_LIBRARY_PATH, then in those of go-xla's installer, and then for JAX's among the packages of python3.
// These variables of the environment concern it:
//
//   - GAGGLE_GPU_PLUGIN is the plugin's file, if that is elsewhere. Its path must hold "cuda" or "nvidia".
//   - GAGGLE_GPU_SHARE is the share of the GPU's memory that this process may take, above 0 and up to 1.
//   - CUDA_VISIBLE_DEVICES chooses and numbers the GPUs.
//   - NVIDIA_TF32_OVERRIDE=0, with XLA_FLAGS=--xla_gpu_enable_triton_gemm=false, keeps convolutions from rounding
//     to TF32.
package gpu

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/pjrt"

	"github.com/gaggle-ml/gaggle/gpu/internal/lower"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/proc/nvidia"
	"github.com/gaggle-ml/gaggle/nn"
)

// ByRank asks [Open] for the GPU of this process's rank on its host, which is the first for a lone process.
// If there are more ranks than GPUs, they are dealt out in turn.
const ByRank = executor.ByRank

// ErrNoGPU is in the error of [Open] if the machine lacks a GPU or the plugin.
var ErrNoGPU = executor.ErrNoGPU

// Open returns a GPU by its number, from 0, or [ByRank]. Any number of nets may share it.
func Open(number int) (nn.Device, error) {
	number, err := choose(number, len(nvidia.Visible()))
	if err != nil {
		return nil, err
	}
	options, err := clientOptions(number)
	if err != nil {
		return nil, err
	}
	plugin, err := findPlugin()
	if err != nil {
		return nil, err
	}
	if err := prepareJAXPlugin(plugin); err != nil {
		return nil, err
	}

	// Given a path, go-xla neither searches nor installs. Its tf32 concerns only matrix products: with those in float32
	// and convolutions in TF32, the precision is PyTorch's default.
	backend, err := xla.NewWithOptions(plugin+",tf32=false", options)
	if err != nil {
		if strings.Contains(err.Error(), "No visible GPU devices") { // as in a job that was given none of its host's
			return nil, fmt.Errorf("%w: NVIDIA's driver shows XLA none (nvidia-smi should list one)", ErrNoGPU)
		}
		return nil, fmt.Errorf("opening cuda:%d with %s: %w", number, plugin, err)
	}
	if n := backend.NumDevices(); n != 1 {
		backend.Finalize()
		return nil, fmt.Errorf("opening cuda:%d with %s: expected one device, found %d", number, plugin, n)
	}
	return lower.NewDevice(backend, fmt.Sprint("cuda:", number)), nil
}

// choose resolves ByRank, and checks a GPU's number against the count of those visible.
func choose(number, count int) (int, error) {
	if count == 0 {
		if list, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
			return 0, fmt.Errorf("%w: CUDA_VISIBLE_DEVICES is %q", ErrNoGPU, list)
		}
		return 0, fmt.Errorf("%w: NVIDIA's driver shows none (nvidia-smi should list one)", ErrNoGPU)
	}
	if number == ByRank {
		rank, err := localRank()
		if err != nil {
			return 0, err
		}
		number = rank % count
	}
	if number < 0 || number >= count {
		return 0, fmt.Errorf("there is no GPU %d: this machine shows %d, numbered from 0", number, count)
	}
	return number, nil
}

// rankVariables hold a process's rank on its host, under torchrun or gaggle run, Open MPI, MPICH and Slurm.
// The order is package dist's: a launcher comes before any that may have started it.
var rankVariables = []string{"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}

// localRank returns this process's rank on its host, or 0 if no launcher gave it one.
func localRank() (int, error) {
	for _, name := range rankVariables {
		if text := os.Getenv(name); text != "" {
			rank, err := strconv.Atoi(text)
			if err != nil || rank < 0 {
				return 0, fmt.Errorf("%s: expected a rank on this host, found %q", name, text)
			}
			return rank, nil
		}
	}
	return 0, nil
}

// clientOptions keeps XLA to one GPU, on which it takes memory as it needs it, up to this process's share.
func clientOptions(number int) (pjrt.NamedValuesMap, error) {
	const usable = 0.9 // the rest is for the driver and the libraries, which XLA does not count
	share := 1.0
	if text := os.Getenv("GAGGLE_GPU_SHARE"); text != "" {
		var err error
		share, err = strconv.ParseFloat(text, 64)
		if err != nil || !(share > 0 && share <= 1) {
			return nil, fmt.Errorf("GAGGLE_GPU_SHARE: expected a number above 0 and up to 1, found %q", text)
		}
	}
	return pjrt.NamedValuesMap{
		"visible_devices": []int64{int64(number)},
		"allocator":       "bfc",
		"preallocate":     false,
		"memory_fraction": float32(usable * share),
	}, nil
}
