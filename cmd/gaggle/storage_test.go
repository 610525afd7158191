package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// Only the last rank meets the outage.
func TestLosingTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		launcher string
		code     int
	}{
		"a missing shard":       {"run -n 1", http.StatusNotFound},
		"an outage on one rank": {"run -n 2", http.StatusServiceUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.env = append(s.env, "GAGGLE_PATIENCE=1ms")
			s.stripes(100)
			s.run("data pack stripes --out shards --shard-samples 10")

			var fetched atomic.Int32
			var mended atomic.Bool
			files := http.FileServer(http.Dir(s.path("shards")))
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				rest, isLast := strings.CutPrefix(r.URL.Path, "/last")
				if isLast && !mended.Load() && strings.HasSuffix(rest, ".tar") && fetched.Add(1) > 5 {
					w.WriteHeader(c.code)
					return
				}
				r.URL.Path = rest
				files.ServeHTTP(w, r)
			}))
			t.Cleanup(server.Close)
			WriteFile(s.path("data.sh"), []byte(`[ $((RANK+1)) != $WORLD_SIZE ] || part=/last
				exec "$@" --data `+server.URL+`$part/index.json`))

			line := c.launcher + " -- sh data.sh gaggle train --batch-size 4 --lanes 1 --log-every 1"
			p := s.start(line + " --out out")
			status := p.status()
			want := fmt.Sprintf("step %d is saved", s.saved("out"))
			if said := p.stderr.String(); status != 1 || !strings.Contains(said, want) || !strings.Contains(said, fmt.Sprint(c.code)) {
				t.Fatalf("got status %d and %s, want %q", status, said, want)
			}
			mended.Store(true)
			s.finish(line)
		})
	}
}

func TestKillingAPack(t *testing.T) {
	s := newShell(t)
	s.stripes(60)
	for i, file := range []string{".packing/shard-000001.tar", "shard-000001.tar", "index.json"} {
		out := fmt.Sprint("pk", i)
		line := "data pack stripes --shard-samples 5 --out " + out
		p := s.start(line)
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && p.stdout.String() == ""; {
			if Err(os.Stat(s.path(out+"/"+file))) == nil {
				break
			}
		}
		_ = p.Process.Kill()
		if p.status(); p.stdout.String() == "" { // or else it had finished
			s.run(line)
		}
		tars := Must(filepath.Glob(s.path(out + "/*.tar")))
		if r := s.result("data check " + out); r.Samples != 60 || len(tars) != 12 {
			t.Errorf("after a kill at %s, there are %d samples and %d tar files", file, r.Samples, len(tars))
		}
	}
}

func TestARegistryOnAFullDisk(t *testing.T) {
	s := newShell(t)
	OK(os.Mkdir(s.path("disk"), 0o777))
	onSmallDisk := func(script string) ([]byte, error) {
		cmd := exec.Command("unshare", "-Urm", "sh", "-ec", "mount -t tmpfs -o size=2m none disk\n"+script, self)
		cmd.Dir, cmd.Env = s.dir, s.env
		return cmd.CombinedOutput()
	}
	if said, err := onSmallDisk(""); err != nil {
		t.Skipf("cannot mount a small disk: %v: %s", err, said)
	}
	s.run(s.stripes(7) + " --layer-size 4 --epochs 1 --out trained")
	said, err := onSmallDisk(`
		fill() { cat /dev/zero >>disk/filler 2>/dev/null || :; }
		for i in 1 2 3 4 5 6; do "$0" models import trained --promote --model-dir disk/m; done
		fill; "$0" models rollback --model-dir disk/m
		fill; "$0" models rollback --model-dir disk/m
		rm -f disk/m/mnist/.reserve # as an earlier Gaggle left it
		fill; "$0" models prune --keep 1 --model-dir disk/m
		echo left $(ls disk/m/mnist)
		fill; "$0" models rollback --model-dir disk/m
		cat disk/m/mnist/live.json`)
	if err != nil || !strings.Contains(string(said), "left 3 4 6 holds.json") || !strings.Contains(string(said), `"version":3`) {
		t.Errorf("%v: %s", err, said)
	}
}

func TestAHugeClassNumber(t *testing.T) {
	s := newShell(t)
	w := Must(wds.Create(s.path("big"), wds.WriterConfig{}))
	fields := []wds.Field{{Name: "png", Data: Stripes(1).PNG(0)}, {Name: "cls", Data: []byte("1000000")}}
	OK(w.Write(&wds.Sample{Key: "a", Fields: fields}))
	OK(w.Close())
	for _, line := range []string{"train --data big/shard-000000.tar --out out", "tune --data big --model-dir m"} {
		p := s.start(line)
		if p.status() != 1 || !strings.Contains(p.stderr.String(), "label 1000000, and the limit is 65536 classes") {
			t.Errorf("%s: got status %d and %s", line, p.status(), &p.stderr)
		}
	}
}
