package nvidia

import (
	"os"
	"path/filepath"
	"testing"
)

func TestNvidiaSMICountsGPUsThatHaveNoDeviceFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	if got := countListed(); got != 0 {
		t.Errorf("without nvidia-smi, it counts %d", got)
	}
	for script, want := range map[string]int{
		`printf 'GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0: (UUID: MIG-b)\nGPU 1: A100 (UUID: GPU-c)\n'`: 2,
		`echo No devices were found`:       0,
		`echo GPU access blocked; exit 17`: 0,
	} {
		if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		if got := countListed(); got != want {
			t.Errorf("%s: it counts %d, want %d", script, got, want)
		}
	}
}
