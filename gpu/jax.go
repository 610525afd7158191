package gpu

// #cgo LDFLAGS: -ldl
// #include <dlfcn.h>
// #include <stdlib.h>
import "C"

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unsafe"
)

// JAX's wheels put the plugin in jax_plugins/xla_cudaN, and NVIDIA's put their files in nvidia, beside that.
// From there, the plugin itself finds the libraries that it calls, and ptxas and libdevice.
const jaxPlugins = "jax_plugins"

// jaxPlugin returns the plugin that python3 would give JAX, or "" if there is none.
func jaxPlugin() string {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // Python may start from a slow shared disk
	defer cancel()
	cmd := exec.CommandContext(ctx, "python3", "-c", `import sys; print(*sys.path, sep="\n")`)
	cmd.WaitDelay = time.Second
	out, _ := cmd.Output() // without Python, there are no packages
	for dir := range strings.SplitSeq(string(out), "\n") {
		for _, name := range []string{"xla_cuda13", "xla_cuda12"} {
			path := filepath.Join(dir, jaxPlugins, name, "xla_cuda_plugin.so")
			if filepath.IsAbs(path) && isFile(path) { // never from the working folder, which Python lists as ""
				return path
			}
		}
	}
	return ""
}

// prepareJAXPlugin does what a plugin from JAX's wheels needs before it is loaded. It leaves any other alone.
func prepareJAXPlugin(plugin string) error {
	dir := filepath.Dir(filepath.Dir(plugin))
	if filepath.Base(dir) != jaxPlugins {
		return nil
	}

	// cuDNN opens NVRTC by name, and in some wheels its search path misses that. So, as JAX does, this loads it first.
	// If that fails, it may still come from the system.
	packages := filepath.Dir(dir)
	for _, library := range []string{"nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cu13/lib/libnvrtc.so.13"} {
		path := C.CString(filepath.Join(packages, library))
		C.dlopen(path, C.RTLD_LAZY)
		C.free(unsafe.Pointer(path))
	}

	// Otherwise go-xla warns that NVIDIA's libraries are not where its own installer puts them.
	return os.Setenv("GOPJRT_CUDA_CHECKS", "0")
}
