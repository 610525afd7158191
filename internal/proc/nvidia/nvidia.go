// Package nvidia counts a machine's GPUs, without loading their driver.
// The tuner shares them out among trials, and the module gpu chooses one of them to open.
package nvidia

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Visible returns the GPUs that this process may use, as entries of CUDA_VISIBLE_DEVICES.
// If that is not set, they are all that have a device file or, if none has, as under WSL2, all that nvidia-smi lists.
func Visible() []string {
	if list, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		entries := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		return slices.DeleteFunc(entries, meansNone)
	}
	files, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is valid
	count := len(files)
	if count == 0 {
		count = countListed()
	}
	var numbers []string
	for i := range count {
		numbers = append(numbers, strconv.Itoa(i)) // CUDA counts from 0, whatever the files are called
	}
	return numbers
}

// countListed returns how many GPUs nvidia-smi lists, or 0 if it is missing, fails or hangs.
func countListed() int {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--list-gpus")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return 0
	}
	return strings.Count("\n"+string(out), "\nGPU ") // the lines of a GPU's MIG parts are indented
}

// meansNone reports whether an entry of CUDA_VISIBLE_DEVICES is a way to say "no GPU": the usual one, or Slurm's.
func meansNone(entry string) bool { return entry == "-1" || entry == "NoDevFiles" }
