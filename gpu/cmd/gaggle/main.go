// Gaggle, in this build, can also compute on NVIDIA GPUs. It has not been run on one.
//
// See "gaggle --help", and the flag --device.
package main

import (
	"os"

	"github.com/gaggle-ml/gaggle/cli"
	"github.com/gaggle-ml/gaggle/gpu"
)

func main() {
	os.Exit(cli.Main(gpu.Open))
}
