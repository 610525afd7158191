package gpu

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gomlx/go-xla/pjrt"
)

const (
	pluginVariable = "GAGGLE_GPU_PLUGIN"
	pluginFile     = "pjrt_c_api_cuda_plugin.so"
	systemDir      = "/usr/local/lib/go-xla/nvidia"
	installCommand = `pip install "jax[cuda13]"`
)

// findPlugin returns the absolute path of the PJRT plugin. It stands in for go-xla's search, which loads every plugin
// that it meets, and panics on one that will not load.
func findPlugin() (string, error) {
	if path := os.Getenv(pluginVariable); path != "" {
		if !isFile(path) {
			return "", fmt.Errorf("%s: there is no file %s", pluginVariable, path)
		}
		return checkedPath(path)
	}
	dirs := pluginDirs()
	for _, dir := range dirs {
		if path := filepath.Join(dir, pluginFile); isFile(path) {
			return checkedPath(path)
		}
	}
	if path := jaxPlugin(); path != "" {
		return checkedPath(path)
	}
	return "", fmt.Errorf("%w: XLA's plugin for CUDA is neither among python3's packages nor in %s; "+
		"get it with %s (cuda12 for a driver older than 580), or set %s to its file",
		ErrNoGPU, strings.Join(dirs, " or "), installCommand, pluginVariable)
}

// pluginDirs returns the folders to search, in order: those that go-xla's variable lists, and those of its installer.
func pluginDirs() []string {
	isSeparator := func(r rune) bool { return r == filepath.ListSeparator }
	dirs := strings.FieldsFunc(os.Getenv(pjrt.PJRTPluginPathsEnv), isSeparator)
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".local/lib/go-xla/nvidia"))
	}
	return append(dirs, systemDir)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// checkedPath makes a path absolute, and refuses one that go-xla would misread.
// It takes what follows a comma as options, and knows a CUDA plugin only by its name.
func checkedPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if strings.Contains(path, ",") || !pjrt.IsCUDAName(path) {
		return "", fmt.Errorf(`the plugin's path must hold "cuda" or "nvidia", and no comma, found %s`, path)
	}
	return path, nil
}
