// Gaggle, in this build, can also compute on NVIDIA GPUs. It has not been run on one.
//
// See "gaggle --help", and the flag --device.
package main

import (
	"os"

	"github.com/gaggle-ml/gaggle/gpu"
	"github.com/gaggle-ml/gaggle/internal/cli"
	"github.com/gaggle-ml/gaggle/internal/launch"
)

func main() {
	launch.Supervise()
	os.Exit(cli.MainWithGPU(gpu.Open, os.Args[1:], os.Stdout, os.Stderr))
}
