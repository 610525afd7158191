package compat

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

var (
	helpCommands = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
	helpFlag     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  .*?(?: \(default ([\d\[]\S*|\w+)\))?$`)
)

// TestCommandsAndFlags finds each command, and each flag with its shorthand, type and any simple default.
func TestCommandsAndFlags(t *testing.T) {
	w := newWorkspace(t)
	var f facts
	for commands := []string{"gaggle"}; len(commands) > 0; commands = commands[1:] {
		command := commands[0]
		help := w.run(command + " --help")
		if match := helpCommands.FindStringSubmatch(help); match != nil {
			for line := range strings.Lines(match[1]) {
				commands = append(commands, command+" "+strings.Fields(line)[0])
			}
		}

		f.add("%s", command)
		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for _, match := range helpFlag.FindAllStringSubmatch(flags, -1) {
			shorthand, name, kind, initial := match[1], match[2], match[3], match[4]
			f.add("%s %s%s", command, name, kind)
			if shorthand != "" {
				f.add("%s %s is also %s", command, name, shorthand)
			}
			if initial != "" && initial != "never" && initial != "none" && initial != "all" {
				f.add("%s %s is by default %s", command, name, initial)
			}
		}
	}
	f.compare(t, "commands")

	w.run("gaggle train --batch_size 8 --crop 32 --help") // spellings that the help does not list
	w.runForStatus("gaggle train --unknown --help", 2)
}

// addKeys adds the path and type of each value within some JSON.
func (f *facts) addKeys(subject, path string, value any) {
	kind := "null"
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			f.addKeys(subject, path+"."+key, inner)
		}
		return
	case []any:
		for _, inner := range value {
			f.addKeys(subject, path+"[]", inner)
		}
		return
	case string:
		kind = "string"
	case float64:
		kind = "number"
	case bool:
		kind = "boolean"
	}
	f.add("%s: %s %s", subject, path, kind)
}

func TestResultKeys(t *testing.T) {
	w := newWorkspace(t, "photos", "later", "shards", "space.yaml", "folder-registry")
	w.env = append(w.env, "GAGGLE_CPU=", "GODEBUG=") // the widest kernels, since no value is compared
	WriteFile(w.path("arrays.h5"), Must(os.ReadFile("../data/h5/testdata/layouts.h5")))
	w.copy("later", "damaged")
	WriteFile(w.path("damaged/cyan/60.jpg"), w.read("later/cyan/60.jpg")[:200])
	url := w.listen("serve --model-dir folder-registry")

	var f facts
	for _, c := range []struct {
		name, args string
		status     int
	}{
		{name: "version"},
		{name: "demo", args: "--exit --addr 127.0.0.1:0"},
		{name: "train", args: "--data photos --val later --epochs 1 --out trained"},
		{name: "eval", args: "trained --data later"},
		{name: "predict", args: "trained later/cyan/60.jpg"},
		{name: "query", args: "0 --data later --url " + url},
		{name: "tune --data", args: "photos --model-dir models --smoke-test --day 0"},
		{name: "tune --data", args: "photos --model-dir models --smoke-test --day 5 --from-existing --force"},
		{name: "tune --space", args: "space.yaml --metric loss --mode min --trials 2 --out search -- user trial {x} {y}"},
		{name: "models list", args: "--model-dir models"},
		{name: "models import", args: "trained --model-dir models"},
		{name: "models promote", args: "3 --model-dir models"},
		{name: "models prune", args: "--keep 1 --model-dir models"},
		{name: "models rollback", args: "--model-dir models"},
		{name: "data ls", args: "shards --limit 1"},
		{name: "data ls", args: "arrays.h5"},
		{name: "data get", args: "sample 00000006.png -o shoe.png"},
		{name: "data show", args: "photos --image-size 32 -o batch.png"},
		{name: "data order", args: "shards -o order.png"},
		{name: "data check", args: "damaged", status: 1},
		{name: "data pack", args: "later --out packed"},
		{name: "data index", args: "shards/shard-000000.tar -o shards/first.json"},
		{name: "bench loader", args: "--data photos --image-size 32 --seconds 0.01"},
		{name: "bench train", args: "--seconds 0.01 --profile"},
		{name: "bench infer", args: "--seconds 0.01 --profile"},
		{name: "bench allreduce", args: "-n 2 --bytes 4"},
	} {
		all := jsonLines(w.runForStatus("gaggle --json "+c.name+" "+c.args, c.status))
		for _, line := range all[:len(all)-1] {
			f.addKeys(c.name+", an earlier line", "", line)
		}
		f.addKeys(c.name, "", all[len(all)-1])
	}
	f.compare(t, "results")
}

type response struct {
	status    int
	mediaType string
	body      []byte
}

// request makes an HTTP request, with any headers as pairs of a name and a value.
func request(t *testing.T, method, url string, body []byte, headers ...string) response {
	r := Must(http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	reply := Must(http.DefaultClient.Do(r))
	defer reply.Body.Close()
	mediaType, _, _ := mime.ParseMediaType(reply.Header.Get("Content-Type")) // empty if there is none
	return response{reply.StatusCode, mediaType, Must(io.ReadAll(reply.Body))}
}

// addRoute makes a request such as "GET /v2", which a note in brackets may follow, and adds the form of its response.
func (f *facts) addRoute(t *testing.T, url, route string, body []byte, headers ...string) {
	words := strings.Fields(route)
	r := request(t, words[0], url+words[1], body, headers...)
	f.add("%s", strings.TrimSpace(fmt.Sprintf("%s: %d %s", route, r.status, r.mediaType)))
	if r.mediaType == "application/json" {
		var value any
		OK(json.Unmarshal(r.body, &value))
		f.addKeys(route, "", value)
	}
}

func TestServerRoutesAndMetrics(t *testing.T) {
	w := newWorkspace(t, "folder-registry", "later")
	url := w.listen("serve --model-dir folder-registry")
	var f facts
	for _, path := range []string{
		"/", "/_/status", "/_/assets/logo.svg", "/metrics", "/mnist", "/mnist/", "/absent",
		"/v2", "/v2/", "/v2/health/live", "/v2/health/ready", "/v2/models/mnist", "/v2/models/mnist/ready",
		"/v2/models/mnist/versions/1", "/v2/models/mnist/versions/2", "/v2/models/mnist/versions/2/ready",
	} {
		f.addRoute(t, url, "GET "+path, nil)
	}
	// The page's history has its first entry after a second, so whether it was there is a matter of timing.
	f = slices.DeleteFunc(f, func(fact string) bool { return strings.Contains(fact, ".history[]") })

	image := w.read("later/cyan/60.jpg")
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	Must(Must(parts.CreateFormFile("a", "60.jpg")).Write(image))
	OK(parts.Close())
	pixels := Must(json.Marshal([1][1][28][28]float32{}))
	f.addRoute(t, url, "POST /mnist (a file)", image)
	f.addRoute(t, url, "POST /mnist?top=2 (a form)", form.Bytes(), "Content-Type", parts.FormDataContentType())
	f.addRoute(t, url, "POST /mnist/ (numbers)", fmt.Appendf(nil, `{"images": %s}`, pixels))
	f.addRoute(t, url, "POST /mnist (not valid)", []byte("{}"))

	const infer = `{"id": "a", "inputs": [{"name": "images", "datatype": %q, "shape": %s, "data": %s}]}`
	encoded := `["` + base64.StdEncoding.EncodeToString(image) + `"]`
	f.addRoute(t, url, "POST /v2/models/mnist/infer", fmt.Appendf(nil, infer, "FP32", "[1, 1, 28, 28]", pixels))
	f.addRoute(t, url, "POST /v2/models/mnist/versions/2/infer", fmt.Appendf(nil, infer, "BYTES", "[1]", encoded))

	w.env = append(w.env, "GAGGLE_SERVE_TOKEN=secret")
	guarded := w.listen("serve --model-dir folder-registry")
	f.addRoute(t, guarded, "POST /mnist (with no token)", image)
	f.addRoute(t, guarded, "POST /mnist (with the token)", image, "Authorization", "Bearer secret")
	f.addRoute(t, guarded, "GET /v2/health/ready (with no token)", nil)

	label := regexp.MustCompile(`(\w+)="`)
	for line := range strings.Lines(string(request(t, "GET", url+"/metrics", nil).body)) {
		if rest, ok := strings.CutPrefix(line, "# TYPE gaggle_"); ok {
			f.add("metric gaggle_%s", strings.TrimSpace(rest))
		}
		if name, labels, _ := strings.Cut(line, "{"); strings.HasPrefix(name, "gaggle_") {
			for _, match := range label.FindAllStringSubmatch(labels, -1) {
				f.add("metric %s has the label %s", name, match[1])
			}
		}
	}
	f.compare(t, "serve")
}

func TestDashboardRoutes(t *testing.T) {
	w := newWorkspace(t)
	w.copy("sgd-run", "all/run")
	w.copy("tpe-search", "all/search")
	url := w.listen("dashboard all")
	var f facts
	for _, path := range []string{
		"/", "/assets/dashboard.js", "/web/logo.svg",
		"/api/index", "/api/run?name=run", "/api/search?name=search", "/api/run?name=absent",
	} {
		f.addRoute(t, url, "GET "+path, nil)
	}
	f.compare(t, "dashboard")
}

// TestEnvironment finds the variables that ranks and trials are given. Those that Gaggle reads have tests in their own
// packages, so here it is enough that the source still names them.
func TestEnvironment(t *testing.T) {
	w := newWorkspace(t, "space.yaml")
	var f facts
	w.run("gaggle run -n 1 -- user environment rank")
	w.run("gaggle tune --space space.yaml --metric loss --mode min --trials 1 --cpus 1 --out search " +
		"-- user environment trial")
	for _, who := range []string{"rank", "trial"} {
		for _, name := range lines(w.path(who)) {
			inherited := slices.ContainsFunc(w.env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
			// A marker's name is random, and only for Gaggle itself.
			marker := strings.HasPrefix(name, "GAGGLE_RUN_") || strings.HasPrefix(name, "GAGGLE_CHILD_")
			if !inherited && !marker {
				f.add("a %s is given %s", who, name)
			}
		}
	}

	const prefixes = "GAGGLE|RAY|SLURM|OMPI|PMIX?|MPI|MASTER|TORCHELASTIC|CUDA|JOB_COMPLETION|WORLD|LOCAL|NO"
	quoted := regexp.MustCompile(`"((?:` + prefixes + `)_[A-Z_]*[A-Z])"`)
	walk(tree, func(path string) {
		top, _, _ := strings.Cut(filepath.ToSlash(Must(filepath.Rel(tree, path))), "/")
		product := !slices.Contains([]string{"bench", "compat", "examples", "interop"}, top)
		if !product || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return
		}
		for _, match := range quoted.FindAllSubmatch(Must(os.ReadFile(path)), -1) {
			if name := string(match[1]); name != "GAGGLE_RUN_HELPER" { // between gaggle and its own children
				f.add("the source names %s", name)
			}
		}
	})
	f.compare(t, "environment")
}

func TestPythonNames(t *testing.T) {
	t.Parallel()
	cmd, err := peers.Python(t.Context(), "torch", "-B", "names.py", filepath.Join(tree, "python"))
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	OK(err)
	walk(filepath.Join(tree, "python"), func(string) {}) // as in build

	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = "testdata", &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	var f facts
	f.addLines(string(out))
	f.compare(t, "python")
}
