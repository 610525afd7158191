package interop

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/registry"
)

func deployFile(name string) string {
	return string(Must(os.ReadFile(filepath.Join("..", "examples", "deploy", name))))
}

// A container is the last stage of the Dockerfile, as a folder to run in by chroot.
type container struct {
	root, certificates    string
	env, entrypoint, args []string
	user                  syscall.Credential
}

func newContainer(t *testing.T) *container {
	c := &container{root: t.TempDir()}
	OK(os.Chmod(c.root, 0o755))
	_, stage, _ := strings.Cut(deployFile("Dockerfile"), "FROM scratch")
	for line := range strings.Lines(stage) {
		switch verb, rest, _ := strings.Cut(strings.TrimSpace(line), " "); verb {
		case "COPY":
			c.copy(strings.Fields(rest))
		case "ENV":
			c.env = append(c.env, rest)
		case "USER":
			Must(fmt.Sscanf(rest, "%d:%d", &c.user.Uid, &c.user.Gid))
		case "ENTRYPOINT":
			OK(json.Unmarshal([]byte(rest), &c.entrypoint))
		case "CMD":
			OK(json.Unmarshal([]byte(rest), &c.args))
		}
	}
	return c
}

func (c *container) copy(words []string) {
	from, to := words[len(words)-2], filepath.Join(c.root, words[len(words)-1])
	switch from {
	case "/gaggle":
		OK(os.WriteFile(to, Must(os.ReadFile(gaggle())), 0o755))
	case "/empty":
		var user, group int
		Must(fmt.Sscanf(words[1], "--chown=%d:%d", &user, &group))
		OK(os.Mkdir(to, 0o755))
		OK(os.Chown(to, user, group))
	default:
		c.certificates = WriteFile(to, Must(os.ReadFile(from)))
	}
}

func (c *container) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := bounded(t, c.entrypoint[0], args...)
	cmd.Dir, cmd.Env = "/", c.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Credential: &c.user}
	return cmd
}

// localGet returns the body of a reply from port 8000, or "" unless that succeeds.
func localGet(path string) string {
	reply, err := http.Get("http://127.0.0.1:8000" + path)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return ""
	}
	return string(Must(io.ReadAll(reply.Body)))
}

// whileServing runs a server, and checks that SIGTERM then ends it well, and that all that it wrote is JSON.
func whileServing(t *testing.T, cmd *exec.Cmd, check func()) {
	var written bytes.Buffer
	cmd.Stdout, cmd.Stderr = &written, &written
	OK(cmd.Start())
	defer func() {
		OK(cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil || !strings.Contains(written.String(), `"msg":"serving `) {
			t.Errorf("the server ended with %v: %s", err, &written)
		}
		for line := range bytes.Lines(written.Bytes()) {
			if json.Unmarshal(line, &map[string]any{}) != nil {
				t.Errorf("it wrote %s", line)
			}
		}
	}()
	Eventually(t, "the server to be ready", func() bool { return localGet("/v2/health/ready") != "" })
	check()
}

func TestTheImageAndTheManifestServe(t *testing.T) {
	withMinIO(t, func(store *peers.MinIO) {
		c := newContainer(t)
		r := registry.Registry{Dir: filepath.Join(c.root, "models")}
		publishConstant(t, r, "m", 3)
		output(t, pushCommand(t, r, "m"))

		// These files stand in for a limit of 1,000 MB.
		WriteFile(filepath.Join(c.root, "proc/meminfo"), []byte("MemTotal: 8000000 kB\nMemAvailable: 8000000 kB\n"))
		WriteFile(filepath.Join(c.root, "proc/self/cgroup"), []byte("0::/\n"))
		WriteFile(filepath.Join(c.root, "sys/fs/cgroup/memory.max"), []byte("1000000000\n"))
		whileServing(t, c.command(t, c.args...), func() {
			if metrics := localGet("/metrics"); !strings.Contains(metrics, "go_gc_gomemlimit_bytes 9e+08\n") {
				t.Errorf("the collector has not nine tenths of the limit: %s", metrics)
			}
		})

		// A server is trusted just if the image's file says so.
		secure := httptest.NewTLSServer(http.FileServer(http.Dir(r.Path("m", 1))))
		defer secure.Close()
		show := []string{"models", "show", secure.URL + "/model.safetensors"}
		if out, _ := c.command(t, show...).CombinedOutput(); !strings.Contains(string(out), "unknown authority") {
			t.Errorf("an unknown certificate gave %s", out)
		}
		WriteFile(c.certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
		output(t, c.command(t, show...))

		pod := manifestsContainer()
		pod.Args[slices.Index(pod.Args, "s3://bucket/models")] = pushedURL
		c.env = append(c.env, "GAGGLE_SERVE_TOKEN=sesame")
		for name, value := range store.Env() {
			c.env = append(c.env, name+"="+value)
		}
		OK(os.RemoveAll(filepath.Join(c.root, "tmp"))) // only the cache can be written there
		whileServing(t, c.command(t, pod.Args...), func() {
			for _, p := range []probe{pod.Startup, pod.Readiness, pod.Liveness} {
				if !strings.Contains(localGet(p.Get.Path), "true") {
					t.Errorf("the probe of %q failed", p.Get.Path)
				}
			}
		})
	})
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

type podContainer struct {
	Args      []string
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

func manifestsContainer() podContainer {
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []podContainer }
			}
		}
	}
	OK(yaml.Unmarshal([]byte(deployFile("kubernetes.yaml")), &deployment))
	return deployment.Spec.Template.Spec.Containers[0]
}

const installedGaggle = "/usr/local/bin/gaggle"

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	need(t, Err(exec.LookPath("systemd-analyze")))
	args, dir := []string{"verify"}, t.TempDir()
	for _, name := range []string{"gaggle-nightly.service", "gaggle-nightly.timer", "gaggle-serve.service"} {
		unit := strings.ReplaceAll(deployFile(name), installedGaggle, gaggle())
		args = append(args, WriteFile(filepath.Join(dir, name), []byte(unit)))
	}
	if out, err := bounded(t, "systemd-analyze", args...).CombinedOutput(); err != nil || bytes.Contains(out, []byte("gaggle-")) {
		t.Errorf("%v: %s", err, out)
	}
}

func TestTheUnitsCommandsRunTheCycle(t *testing.T) {
	withMinIO(t, func(*peers.MinIO) {
		dir := t.TempDir()
		commands := func(unit string) (all []*exec.Cmd) {
			for line := range strings.Lines(strings.ReplaceAll(deployFile(unit), "s3://bucket/models", pushedURL)) {
				if _, args, ok := strings.Cut(line, "ExecStart="+installedGaggle); ok { // even in a comment
					cmd := bounded(t, gaggle(), strings.Fields(strings.Replace(args, "tune", "tune --smoke-test", 1))...)
					cmd.Dir = dir
					all = append(all, cmd)
				}
			}
			return all
		}
		addPhotos := func(first, count int) {
			for row := first; row < first+count; row++ {
				WriteFile(filepath.Join(dir, "photos", fmt.Sprint("class", row%10), fmt.Sprint(row, ".png")), Stripes(0).PNG(row))
			}
		}

		addPhotos(0, 100)
		first := bounded(t, gaggle(), strings.Fields("tune --data photos --model-dir models --name photos --model convnet --smoke-test")...)
		first.Dir = dir
		output(t, first)
		whileServing(t, commands("gaggle-serve.service")[0], func() {
			addPhotos(100, 100)
			for range 2 { // the second night has nothing new
				for _, cmd := range commands("gaggle-nightly.service") {
					output(t, cmd)
				}
			}
			if status := localGet("/_/status"); !strings.Contains(status, `{"version":2,`) {
				t.Errorf("the night stored no version: %s", status)
			}
		})
	})
}
