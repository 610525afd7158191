// Package peers finds the programs that Gaggle is tested and measured against. bench/peers/setup installs them.
package peers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
)

// FashionMNIST is where Debian's dataset-fashion-mnist package puts its IDX files.
const FashionMNIST = "/usr/share/datasets/fashion-mnist"

// Root returns the top of the checkout that this program was started in.
func Root() string { return root }

// root is found at once, since a test may change its folder. The source's own path is lost under -trimpath.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "bench", "peers")); err == nil {
			break
		}
	}
	return dir
}()

// Script returns the path of a file in bench/peers.
func Script(name string) string { return filepath.Join(Root(), "bench", "peers", name) }

// program returns the path of a program in one of the environments that bench/peers/setup makes.
func program(env, name string) (string, error) {
	dir := os.Getenv("PEERS")
	if dir == "" {
		dir = filepath.Join(os.Getenv("HOME"), ".cache", "gaggle-peers")
	}
	path := filepath.Join(dir, env, "bin", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("the peer %s is not installed: run bench/peers/setup", env)
	}
	return path, nil
}

// Python returns a command that runs the Python of an environment, such as "torch", "ray" or "zoo".
// Ray gets a network of its own with only loopback, which needs root, since it would otherwise call out.
func Python(ctx context.Context, env string, args ...string) (*exec.Cmd, error) {
	python, err := program(env, "python")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, python, args...)
	if env == "ray" {
		if os.Geteuid() != 0 {
			return nil, fmt.Errorf("the peer %s needs root, to be kept off the network", env)
		}
		cmd = exec.CommandContext(ctx, Script("offline"), cmd.Args...)
	}
	cmd.Env = append(os.Environ(), "PYTHONPATH="+Script(""), "PYTHONDONTWRITEBYTECODE=1", "GLOO_SOCKET_IFNAME=lo")
	return cmd, nil
}

// Mpirun returns a command that starts n ranks on this host under Open MPI, joined by shared memory.
func Mpirun(ctx context.Context, n int, command ...string) (*exec.Cmd, error) {
	path, err := exec.LookPath("mpirun")
	if err != nil {
		return nil, errors.New("the peer Open MPI is not installed: run bench/peers/setup")
	}
	flags := []string{
		"--allow-run-as-root", "--oversubscribe",
		"--mca", "oob_tcp_if_include", "lo",
		"--mca", "pml", "ob1",
		"--mca", "btl", "self,vader",
		"-n", strconv.Itoa(n),
	}
	return exec.CommandContext(ctx, path, slices.Concat(flags, command)...), nil
}

// InstallPackage builds the Python package's wheel, and installs it in dir with no Go on the PATH.
// It returns the PYTHONPATH setting with which a command from [Python] finds it.
func InstallPackage(ctx context.Context, dir string) (string, error) {
	wheels, site := filepath.Join(dir, "wheels"), filepath.Join(dir, "site")
	for _, step := range []struct {
		path string // the PATH that pip gets
		args []string
	}{
		{os.Getenv("PATH"), []string{"wheel", "--wheel-dir", wheels, filepath.Join(Root(), "python")}},
		{dir, []string{"install", "--find-links", wheels, "--target", site, "gaggle"}},
	} {
		args := slices.Concat([]string{"-m", "pip"}, step.args, []string{"--no-index", "--no-deps"})
		cmd, err := Python(ctx, "torch", args...)
		if err != nil {
			return "", err
		}
		cmd.Env = append(cmd.Env, "PATH="+step.path)
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("pip %s: %w: %s", step.args[0], err, out)
		}
	}
	return "PYTHONPATH=" + site + string(os.PathListSeparator) + Script(""), nil
}

// BuildGaggle builds the command as users get it, and returns its path in dir.
func BuildGaggle(dir string) (string, error) {
	path := filepath.Join(dir, "gaggle.exe")
	if runtime.GOOS != "windows" {
		path = filepath.Join(dir, "gaggle")
	}
	cmd := exec.Command("go", "build", "-o", path, "./cmd/gaggle")
	cmd.Dir = Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gaggle: %w: %s", err, out)
	}
	return path, nil
}
