package interop

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
	"github.com/gaggle-ml/gaggle/models"
	_ "github.com/gaggle-ml/gaggle/objectstore"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tensor"
)

const pushedURL = "s3://" + peers.Bucket + "/models"

// publishConstant makes live a model that gives one class to everything, and returns its version.
func publishConstant(t *testing.T, r registry.Registry, name string, class int) int {
	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 4}, rand.Uint64()))
	weights := Must(m.Net.Weights())
	Must(tensor.Values[float32](weights["out.bias"]))[class] = 1000
	OK(m.Net.SetWeights(weights))
	m.Metrics = map[string]float64{"class": float64(class)}
	return Must(r.Publish(t.Context(), name, m, registry.Rule{Force: true})).Version
}

func pushCommand(t *testing.T, r registry.Registry, name string) *exec.Cmd {
	return bounded(t, gaggle(), "models", "push", pushedURL, "--model-dir", r.Dir, "--name", name, "--json")
}

// pushedLive returns the version and the class of what a new server would find live, once that has loaded.
func pushedLive(t *testing.T, name string) (version, class int) {
	t.Helper()
	mirror := Must(registry.NewMirror(pushedURL))
	OK(os.RemoveAll(mirror.Registry().Dir))
	if stale := Must(mirror.Sync(t.Context())); len(stale) > 0 {
		t.Fatalf("the registry is not whole: %v", stale)
	}
	version = Must(mirror.Registry().Live(name))
	return version, int(Must(models.Load(mirror.Registry().Path(name, version))).Metrics["class"])
}

func TestKilledPushesLeaveAWholeRegistry(t *testing.T) {
	withMinIO(t, func(*peers.MinIO) {
		r := registry.Registry{Dir: t.TempDir()}
		live := publishConstant(t, r, "m", 1)
		began := time.Now()
		output(t, pushCommand(t, r, "m"))
		whole := time.Since(began)

		// Each new version is pushed again and again, with ever later kills, until it is live.
		kills := 0
		for kills < 30 {
			next := publishConstant(t, r, "m", (live+1)%10)
			for delay := whole / 4; live != next; delay += 1 + rand.N(delay/3) {
				cmd := pushCommand(t, r, "m")
				OK(cmd.Start())
				timer := time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
				err := cmd.Wait()
				timer.Stop()
				if !cmd.ProcessState.Exited() {
					kills++
				} else if err != nil {
					t.Fatalf("a push after a kill failed: %v", err)
				}

				version, class := pushedLive(t, "m")
				if class != version%10 || version != next && (version != live || err == nil) {
					t.Fatalf("pushing version %d gave %v, and now version %d gives class %d", next, err, version, class)
				}
				live = version
			}
		}
		t.Logf("%d versions went live through %d kills", live, kills)
	})
}

func TestRacingPushes(t *testing.T) {
	withMinIO(t, func(*peers.MinIO) {
		for round := range 2 {
			// Two registries have different models as version 2 of one name, and a third has a name of its own.
			shared, own := fmt.Sprint("shared", round), fmt.Sprint("own", round)
			first, second := registry.Registry{Dir: t.TempDir()}, registry.Registry{Dir: t.TempDir()}
			third := registry.Registry{Dir: t.TempDir()}
			publishConstant(t, first, shared, 0)
			OK(os.CopyFS(second.Dir, os.DirFS(first.Dir)))
			if round%2 == 1 {
				output(t, pushCommand(t, first, shared))
			}
			publishConstant(t, first, shared, 1)
			publishConstant(t, second, shared, 2)
			publishConstant(t, third, own, 3)

			var won [4]bool
			var all sync.WaitGroup
			for i, cmd := range []*exec.Cmd{
				pushCommand(t, first, shared), pushCommand(t, first, shared),
				pushCommand(t, second, shared), pushCommand(t, third, own),
			} {
				all.Go(func() {
					text, err := cmd.CombinedOutput()
					won[i] = err == nil
					if err != nil && !strings.Contains(string(text), "version 2 there is another model") {
						t.Errorf("%v: %v: %s", cmd, err, text)
					}
				})
			}
			all.Wait()

			version, class := pushedLive(t, shared)
			if version != 2 || won != [4]bool{class == 1, class == 1, class == 2, true} {
				t.Errorf("version %d gives class %d, and the pushes that succeeded are %v", version, class, won)
			}
			if _, class := pushedLive(t, own); class != 3 {
				t.Errorf("the other name gives class %d", class)
			}
		}
	})
}

// A servedReply is that of a server to a POST or a GET.
type servedReply struct {
	Result  []int
	Version int
	Problem string
}

func askServer(method, url, body string) (reply servedReply, err error) {
	response, err := http.DefaultClient.Do(Must(http.NewRequest(method, url, strings.NewReader(body))))
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s: %s: %v", response.Status, text, err)
	}
	err = json.Unmarshal(text, &reply)
	return reply, err
}

func TestTwoServersFollowPushesUnderLoad(t *testing.T) {
	withMinIO(t, func(store *peers.MinIO) {
		r := registry.Registry{Dir: t.TempDir()}
		publishConstant(t, r, "m", 1)
		output(t, pushCommand(t, r, "m"))

		var urls []string
		var answered atomic.Int64
		var ended atomic.Bool
		var load sync.WaitGroup
		defer load.Wait()
		defer ended.Store(true)
		addServer := func() { // all of which share one cache
			address, _ := startPages(t, "serve", "--model-dir", pushedURL, "--poll", "50ms")
			urls = append(urls, address+"/m")
			load.Go(func() {
				for image := string(Stripes(1).PNG(0)); !ended.Load(); answered.Add(1) {
					reply, err := askServer(http.MethodPost, address+"/m", image)
					if err != nil || reply.Result[0] != reply.Version%10 {
						t.Errorf("a request got %+v, %v", reply, err)
						return
					}
				}
			})
		}
		await := func(version int, outage bool) {
			for _, url := range urls {
				Eventually(t, fmt.Sprint("version ", version, ", outage ", outage), func() bool {
					reply := Must(askServer(http.MethodGet, url, ""))
					return reply.Version == version && (reply.Problem != "") == outage
				})
			}
		}
		pushAndAwait := func(version int) {
			var result struct {
				Name    string
				Version int
			}
			OK(json.Unmarshal(output(t, pushCommand(t, r, "m")), &result))
			if result.Name != "m" || result.Version != version {
				t.Errorf("the push of version %d printed %+v", version, result)
			}
			await(version, false)
		}

		addServer()
		addServer()
		for version := 2; version <= 21; version++ {
			pushAndAwait(publishConstant(t, r, "m", version%10))
		}
		for range 2 { // the second goes beyond what the cache holds
			pushAndAwait(Must(r.Rollback(t.Context(), "m")))
		}

		store.Kill()
		addServer()
		await(19, true)
		OK(store.Restart(t.Context()))
		pushAndAwait(publishConstant(t, r, "m", 2))
		t.Logf("%d requests were answered", answered.Load())
	})
}
