package gpu

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestRanksAreDealtTheGPUsInTurn(t *testing.T) {
	for _, name := range slices.Backward(rankVariables) { // each outranks those before it
		for text, want := range map[string]int{"0": 0, "2": 2, "4": 1} {
			t.Setenv(name, text)
			if got := Must(choose(ByRank, 3)); got != want {
				t.Errorf("%s=%s takes GPU %d of 3, want %d", name, text, got, want)
			}
		}
		t.Setenv(name, "first")
		WantError(t, Err(choose(ByRank, 3)), name, `"first"`)
	}
	if got := Must(choose(2, 3)); got != 2 {
		t.Errorf("GPU 2 was asked for, and %d taken", got)
	}
	WantError(t, Err(choose(3, 3)), "there is no GPU 3", "shows 3")
}

func TestAProcessIsKeptToItsShare(t *testing.T) {
	for text, want := range map[string]float32{"": 0.9, "0.5": 0.45, "1": 0.9} {
		t.Setenv("GAGGLE_GPU_SHARE", text)
		options := Must(clientOptions(1))
		if options["memory_fraction"] != want || options["preallocate"] != false ||
			!slices.Equal(options["visible_devices"].([]int64), []int64{1}) {
			t.Errorf("a share of %q gives %v", text, options)
		}
	}
	for _, text := range []string{"0", "1.5", "NaN", "half"} {
		t.Setenv("GAGGLE_GPU_SHARE", text)
		WantError(t, Err(clientOptions(0)), "GAGGLE_GPU_SHARE", text)
	}
}

func TestThePluginIsFoundOnDisk(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("PJRT_PLUGIN_LIBRARY_PATH", "")
	t.Setenv(pluginVariable, "")
	t.Setenv("PATH", home) // which has no python3
	if _, err := os.Stat(filepath.Join(systemDir, pluginFile)); err != nil {
		if WantError(t, Err(findPlugin()), home, installCommand, pluginVariable); !errors.Is(Err(findPlugin()), ErrNoGPU) {
			t.Error("a missing plugin is not ErrNoGPU")
		}
	}
	want := func(path string) {
		t.Helper()
		WriteFile(path, nil)
		if got := Must(findPlugin()); got != path {
			t.Errorf("found %s, want %s", got, path)
		}
	}
	want(filepath.Join(home, ".local/lib/go-xla/nvidia", pluginFile))
	t.Setenv("PJRT_PLUGIN_LIBRARY_PATH", filepath.Join(home, "absent")+":"+filepath.Join(home, "listed"))
	want(filepath.Join(home, "listed", pluginFile))
	named := filepath.Join(home, "xla_cuda_plugin.so")
	t.Setenv(pluginVariable, named)
	WantError(t, Err(findPlugin()), pluginVariable, "there is no file")
	want(named)
	t.Setenv(pluginVariable, WriteFile(filepath.Join(home, "a,b", pluginFile), nil))
	WantError(t, Err(findPlugin()), "no comma")
}

func TestJAXsPluginIsFoundAmongPythonsPackages(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	packages := t.TempDir()
	t.Setenv("PYTHONPATH", packages)
	t.Chdir(t.TempDir())
	WriteFile("jax_plugins/xla_cuda13/xla_cuda_plugin.so", nil)
	for _, name := range []string{"xla_cuda12", "xla_cuda13"} { // the newer wins
		want := WriteFile(filepath.Join(packages, "jax_plugins", name, "xla_cuda_plugin.so"), nil)
		if got := jaxPlugin(); got != want {
			t.Errorf("found %q, want %s", got, want)
		}
	}
}
