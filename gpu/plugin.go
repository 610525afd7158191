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
	installCommand = "go run github.com/gomlx/go-xla/cmd/pjrt_installer@latest -autoinstall"
)

// findPlugin returns an absolute path. It stands in for go-xla's search, which loads every plugin that it meets, and
// panics on one that will not load.
func findPlugin() (string, error) {
	if path := os.Getenv(pluginVariable); path != "" {
		if !isFile(path) {
			return "", fmt.Errorf("%s: there is no file %s", pluginVariable, path)
		}
		return usable(path)
	}
	dirs := pluginDirs()
	for _, dir := range dirs {
		if path := filepath.Join(dir, pluginFile); isFile(path) {
			return usable(path)
		}
	}
	return "", fmt.Errorf("%w: XLA's %s is not in %s; get it with %q, or set %s to its file",
		ErrNoGPU, pluginFile, strings.Join(dirs, " or "), installCommand, pluginVariable)
}

func pluginDirs() []string {
	dirs := strings.FieldsFunc(os.Getenv(pjrt.PJRTPluginPathsEnv), func(r rune) bool { return r == filepath.ListSeparator })
	if home, err := os.UserHomeDir(); err == nil {
		dirs = append(dirs, filepath.Join(home, ".local/lib/go-xla/nvidia"))
	}
	return append(dirs, systemDir)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// usable refuses a path that go-xla would misread: options follow a comma, and only the name tells it that this is CUDA.
func usable(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil && (strings.Contains(path, ",") || !pjrt.IsCUDAName(path)) {
		return "", fmt.Errorf(`the plugin's path must hold "cuda" or "nvidia", and no comma, found %s`, path)
	}
	return path, err
}
