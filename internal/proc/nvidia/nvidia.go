// Package nvidia counts a machine's GPUs, without loading their driver.
// The tuner shares them out among trials, and the module gpu chooses one of them to open.
package nvidia

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Visible returns the GPUs that this process may use, as entries of CUDA_VISIBLE_DEVICES.
// If that is not set, they are all that have a device file.
func Visible() []string {
	if list, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		entries := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		return slices.DeleteFunc(entries, meansNone)
	}
	files, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is valid
	var numbers []string
	for i := range files {
		numbers = append(numbers, strconv.Itoa(i)) // CUDA counts from 0, whatever the files are called
	}
	return numbers
}

// meansNone reports whether an entry of CUDA_VISIBLE_DEVICES is a way to say "no GPU": the usual one, or Slurm's.
func meansNone(entry string) bool { return entry == "-1" || entry == "NoDevFiles" }
