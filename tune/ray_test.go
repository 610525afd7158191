//go:build unix

package tune

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// A fakeRay runs an entrypoint as it is submitted, and shows a line more of its log at each poll.
type fakeRay struct {
	sync.Mutex
	jobs      map[string]*fakeRayJob
	packages  [][]byte
	token     string
	cpus      int
	endless   bool       // jobs run until they are stopped
	timeouts  int        // how many jobs Ray gives up queueing
	queued    int        // how many polls find a job pending
	asked     [2]float64 // the last job's CPUs and GPUs
	flaky     bool       // every other request takes effect, but gets no reply
	down      bool
	requested int
}

type fakeRayJob struct {
	rayJob
	log   string
	lines []string
}

func (f *fakeRay) start(t *testing.T) Ray {
	hurryClusters(t)
	for _, name := range []string{"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_AUTH_MODE", "RAY_API_SERVER_ADDRESS", "RAY_JOB_HEADERS"} {
		t.Setenv(name, "")
	}
	f.jobs = map[string]*fakeRayJob{}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	return Ray{Address: server.URL}
}

func (f *fakeRay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.Lock()
	defer f.Unlock()
	if f.token != "" && r.Header.Get("Authorization") != "Bearer "+f.token {
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
		return
	}
	code, reply := f.answer(r)
	if f.requested++; f.down || f.flaky && f.requested%2 == 1 {
		code = http.StatusBadGateway
	}
	w.WriteHeader(code)
	OK(json.NewEncoder(w).Encode(reply))
}

func (f *fakeRay) answer(r *http.Request) (code int, reply any) {
	id, action, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/api/jobs/"), "/")
	switch j := f.jobs[id]; {
	case r.URL.Path == "/api/v0/nodes":
		node := `{"state": "ALIVE", "resources_total": {"GPU": 1, "CPU": ` + formatValue(f.cpus) + `}}`
		return 200, json.RawMessage(`{"data": {"result": {"result": [` + node + `]}}}`)
	case r.Method == "PUT":
		f.packages = append(f.packages, Must(io.ReadAll(r.Body)))
	case strings.HasPrefix(r.URL.Path, "/api/packages/") && f.packages != nil:
	case r.URL.Path == "/api/jobs/" && r.Method == "POST":
		return f.submit(r.Body)
	case r.URL.Path == "/api/jobs/":
		var all []rayJob
		for _, j := range f.jobs {
			all = append(all, j.rayJob)
		}
		return 200, all
	case j == nil:
		return 404, "does not exist"
	case action == "stop":
		j.Status = "STOPPED"
	case action == "logs":
		return 200, map[string]string{"logs": j.log}
	case f.queued > 0:
		f.queued--
		return 200, rayJob{ID: id, Status: "PENDING"}
	case len(j.lines) > 0:
		j.log, j.lines = j.log+j.lines[0], j.lines[1:]
		return 200, j.rayJob
	default:
		if !j.ended() && !f.endless {
			j.Status = map[bool]string{true: "SUCCEEDED", false: "FAILED"}[*j.ExitCode == 0]
		}
		return 200, j.rayJob
	}
	return 200, nil
}

func (f *fakeRay) submit(body io.Reader) (code int, reply any) {
	var in struct {
		ID         string `json:"submission_id"`
		Entrypoint string
		CPUs       float64 `json:"entrypoint_num_cpus"`
		GPUs       float64 `json:"entrypoint_num_gpus"`
	}
	if OK(json.NewDecoder(body).Decode(&in)); f.jobs[in.ID] != nil {
		return 500, "ValueError: Job with submission_id " + in.ID + " already exists."
	}
	f.asked = [2]float64{in.CPUs, in.GPUs}
	if f.timeouts--; f.timeouts >= 0 {
		f.jobs[in.ID] = &fakeRayJob{rayJob: rayJob{ID: in.ID, Status: "FAILED", Error: "JOB_SUPERVISOR_ACTOR_START_TIMEOUT"}}
		return 200, nil
	}
	cmd := exec.Command("/bin/sh", "-c", in.Entrypoint)
	out, _ := cmd.CombinedOutput()
	f.jobs[in.ID] = &fakeRayJob{
		rayJob{ID: in.ID, Status: "RUNNING", ExitCode: new(cmd.ProcessState.ExitCode())},
		"Running entrypoint for job " + in.ID + ": " + in.Entrypoint + "\n", slices.Collect(strings.Lines(string(out))),
	}
	return 200, nil
}

func TestRayRunsAJobOnceThroughLostReplies(t *testing.T) {
	const value = "it's \"$HOME\" ${HOME} `id` a\\b; *\n{\"score\": 1}\n"
	f := &fakeRay{cpus: 3}
	s := Must(openCluster(t, f.start(t)))
	f.flaky = true
	out, err := runOnCluster(t.Context(), t, s, func() {},
		"sh", "-c", `cd "$GAGGLE_TRIAL_DIR" && printf '%s|' "$@" "$V"; exit 3`, "sh", "", value)
	if WantError(t, err, "exit status 3"); out != "|"+value+"|"+value+"|" || len(f.jobs) != 1 || s.parallel() != 3 {
		t.Errorf("got %q from %d jobs, with room for %d", out, len(f.jobs), s.parallel())
	}
}

func TestALongOutageOfRayIsFatal(t *testing.T) {
	f := &fakeRay{cpus: 1}
	s := Must(openCluster(t, f.start(t)))
	f.down, outageLimit = true, 50*time.Millisecond
	if _, err := runOnCluster(t.Context(), t, s, func() {}, "true"); !isFatal(err) {
		t.Errorf("got %v", err)
	}
}

func TestRayQueuesAgainOnlyWhatFits(t *testing.T) {
	for cpus := range 2 {
		ray := (&fakeRay{cpus: cpus, timeouts: 2}).start(t)
		s := Must(ray.open(t.Context(), sessionConfig{Command: Command{Notice: func(string) {}}, parallel: 1}))
		if _, err := runOnCluster(t.Context(), t, s, func() {}, "true"); cpus == 0 && !isFatal(err) || cpus == 1 && err != nil {
			t.Errorf("with %d CPUs, got %v", cpus, err)
		}
	}
}

func TestAJobInRaysQueueHasNotStarted(t *testing.T) {
	f := &fakeRay{cpus: 1, queued: 5}
	waits := 0
	Must(runOnCluster(t.Context(), t, Must(openCluster(t, f.start(t))), sync.OnceFunc(func() {
		f.Lock()
		defer f.Unlock()
		waits = 5 - f.queued
	}), "true"))
	if waits != 5 {
		t.Errorf("the job started after %d of its 5 polls in the queue", waits)
	}
}

func TestRayIsAskedForFractions(t *testing.T) {
	f := &fakeRay{cpus: 4}
	s := Must(f.start(t).open(t.Context(), sessionConfig{Command: Command{CPUs: 0.5, GPUs: 0.25}}))
	if Must(runOnCluster(t.Context(), t, s, func() {}, "true")); f.asked != [2]float64{0.5, 0.25} || s.parallel() != 4 {
		t.Errorf("it was asked for %v, with room for %d", f.asked, s.parallel())
	}
}

func TestRayStopsItsOwnJobs(t *testing.T) {
	f := &fakeRay{cpus: 1, endless: true}
	ray := f.start(t)
	for _, id := range []string{"search-7-left", "searching-1"} {
		f.jobs[id] = &fakeRayJob{rayJob: rayJob{ID: id, Status: "RUNNING"}}
	}
	s := Must(openCluster(t, ray))
	f.flaky = true
	ctx, cancel := context.WithCancel(t.Context())
	WantError(t, Err(runOnCluster(ctx, t, s, cancel, "true")), "canceled")
	for id, j := range f.jobs {
		if j.ended() == (id == "searching-1") {
			t.Errorf("%s is %s", id, j.Status)
		}
	}
}

func TestRaysAddressAndToken(t *testing.T) {
	t.Setenv("RAY_ADDRESS", "auto")
	WantError(t, Err(openCluster(t, Ray{})), "RAY_ADDRESS", "auto")
	t.Setenv("RAY_ADDRESS", (&fakeRay{cpus: 1, token: "secret"}).start(t).Address+"/")
	t.Setenv("HOME", t.TempDir())
	path := WriteFile(filepath.Join(os.Getenv("HOME"), ".ray", "auth_token"), []byte("secret\n"))
	WantError(t, Err(openCluster(t, Ray{})), "401", "RAY_AUTH_TOKEN")
	for name, value := range map[string]string{"RAY_AUTH_TOKEN": "secret", "RAY_AUTH_TOKEN_PATH": path, "RAY_AUTH_MODE": "token"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			Must(openCluster(t, Ray{}))
		})
	}
}

func TestRaysHeadersAreSentAndNeverShown(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "refused "+r.Header.Get("Authorization")+" and "+r.Header.Get("X-Key"), http.StatusForbidden)
	}))
	defer server.Close()
	t.Setenv("RAY_ADDRESS", "auto")
	t.Setenv("RAY_API_SERVER_ADDRESS", server.URL)
	for headers, want := range map[string]string{
		`{"authorization": "Basic hunter2", "X-Key": "hunter2"}`: "refused xxxxx and xxxxx",
		`{"X-Key": hunter2}`:     "RAY_JOB_HEADERS",
		`{"X-Key": "hunter2\n"}`: "X-Key in RAY_JOB_HEADERS",
		`{"X-Key: hunter2": ""}`: "a name in RAY_JOB_HEADERS",
	} {
		t.Setenv("RAY_JOB_HEADERS", headers)
		err := Err(openCluster(t, Ray{Token: "token"}))
		if WantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
	t.Setenv("RAY_JOB_HEADERS", "")
	WantError(t, Err(openCluster(t, Ray{Token: "two\nlines"})), "token to be one line")
}

func TestRayUploadsAFolderOnce(t *testing.T) {
	f := &fakeRay{cpus: 1}
	ray := f.start(t)
	ray.WorkingDir = t.TempDir()
	for _, name := range []string{"train.py", "lib/net.py", "lib/__pycache__/net.pyc", ".git/HEAD", ".venv/bin/python", "search/journal"} {
		WriteFile(filepath.Join(ray.WorkingDir, name), nil)
	}
	s := Must(ray.open(t.Context(), sessionConfig{Command: Command{Notice: func(string) {}}, dir: filepath.Join(ray.WorkingDir, "search")}))
	for range 2 {
		Must(runOnCluster(t.Context(), t, s, func() {}, "true"))
	}
	var names []string
	for _, file := range Must(zip.NewReader(bytes.NewReader(f.packages[0]), int64(len(f.packages[0])))).File {
		names = append(names, file.Name)
	}
	if len(f.packages) != 1 || !slices.Equal(names, []string{"lib/net.py", "train.py"}) {
		t.Errorf("got %d uploads of %q", len(f.packages), names)
	}
	OK(os.Truncate(filepath.Join(ray.WorkingDir, "train.py"), maxPackage+1))
	WantError(t, Err(openCluster(t, ray)), "100 MiB", "train.py")
}
