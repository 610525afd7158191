// Package nvidia counts a machine's GPUs, without loading their driver.
package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Visible returns the GPUs that this process may use, as entries of CUDA_VISIBLE_DEVICES.
func Visible() []string {
	if list, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		entries := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		return slices.DeleteFunc(entries, func(entry string) bool { return entry == "-1" || entry == "NoDevFiles" }) // the second is Slurm's "none"
	}
	devices, _ := filepath.Glob("/dev/nvidia[0-9]*")
	for i := range devices {
		devices[i] = fmt.Sprint(i)
	}
	return devices
}
