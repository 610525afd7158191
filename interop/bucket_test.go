package interop

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

func runGaggle(t *testing.T, line string) []byte {
	t.Helper()
	return output(t, bounded(t, gaggle(), strings.Fields(line)...))
}

func sameWeights(a, b string) bool {
	return bytes.Equal(Must(os.ReadFile(a+"/model.safetensors")), Must(os.ReadFile(b+"/model.safetensors")))
}

func TestDataAndWeightsInS3(t *testing.T) {
	withMinIO(t, func(server *peers.MinIO) {
		t.Chdir(t.TempDir())
		for row := range 40 {
			split := []string{"train", "val"}[row/30]
			WriteFile(fmt.Sprintf("d/photos/%s/%d/a+b é%%#%d.png", split, row%2, row), Stripes(0).PNG(row))
		}
		runGaggle(t, "data pack d/photos -o d/shards --shard-samples 8")
		runGaggle(t, "train --data d/photos --epochs 1 --out d/first")
		root := Must(server.Upload(t.Context(), "d", "d"))
		for i := range 1000 { // these fill the first page of the listing
			Must(server.Do(t.Context(), http.MethodPut, fmt.Sprint(peers.Bucket, "/d/photos/.hidden/", i), nil))
		}

		trainsAlike := func(data string) {
			t.Helper()
			local, remote := t.TempDir(), t.TempDir()
			const line = "train --data %[1]s/%[2]s --init %[1]s/first --epochs 1 --batch-size 8 --out %[3]s"
			runGaggle(t, fmt.Sprintf(line, "d", data, local))
			runGaggle(t, fmt.Sprintf(line, root, data, remote))
			if !sameWeights(local, remote) {
				t.Errorf("%s/%s trains to other weights", root, data)
			}
		}
		for _, data := range []string{"photos", "shards", "shards/shard-{000000..000002}.tar"} {
			trainsAlike(data)
		}
		WriteFile("d/photos/train/0/a+b é%#0.png", Stripes(0).PNG(77))
		runGaggle(t, "train --data d/photos --epochs 1 --seed 5 --out second")
		Must(server.Upload(t.Context(), "d/photos/train/0", "d/photos/train/0"))
		OK(os.RemoveAll("d/first"))
		OK(os.Rename("second", "d/first"))
		Must(server.Upload(t.Context(), "d/first", "d/first"))
		trainsAlike("photos")

		OK(os.Mkdir("exported", 0o777))
		runGaggle(t, "data index "+root+"/shards -o index.json")
		runGaggle(t, "eval "+root+"/first --data index.json")
		runGaggle(t, "models export "+root+"/first -o exported/net.v2.onnx")
		exported := Must(server.Upload(t.Context(), "exported", "e"))
		runGaggle(t, "models import "+exported+"/net.v2.onnx --model-dir models")
		Must(os.Stat("models/net.v2/live.json"))
		OK(filepath.WalkDir(".", func(path string, _ os.DirEntry, err error) error {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(peers.SecretKey)) {
				t.Errorf("%s holds the secret key", path)
			}
			return err
		}))

		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
		said, err := bounded(t, gaggle(), "data", "check", root+"/shards").CombinedOutput()
		hasKey := bytes.Contains(said, []byte("wrong-secret")) || bytes.Contains(said, []byte(peers.AccessKey))
		if err == nil || hasKey || !bytes.Contains(said, []byte("SignatureDoesNotMatch")) {
			t.Errorf("with a wrong key it said: %s", said)
		}
	})
}

// savedStep returns the step of a run's newest checkpoint, or 0.
func savedStep(dir string) (newest int) {
	for _, path := range Must(filepath.Glob(dir + "/checkpoints/step-*")) {
		var step int
		_, _ = fmt.Sscanf(strings.TrimLeft(strings.TrimPrefix(filepath.Base(path), "step-"), "0"), "%d", &step)
		newest = max(newest, step)
	}
	return newest
}

// startRanks starts two ranks, each with a cache of its own, which append to the file "log".
func startRanks(t *testing.T, line string) (ranks []*exec.Cmd) {
	log := Must(os.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666))
	defer log.Close()
	for rank := range 2 {
		cmd := bounded(t, gaggle(), strings.Fields(line)...)
		cmd.Env = append(cmd.Env, fmt.Sprint("RANK=", rank), "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1",
			"MASTER_PORT=29500", fmt.Sprint("GAGGLE_CACHE=cache", rank))
		cmd.Stderr = log
		OK(cmd.Start())
		ranks = append(ranks, cmd)
	}
	return ranks
}

func TestTwoRanksTrainThroughOutagesAndKills(t *testing.T) {
	withMinIO(t, func(server *peers.MinIO) {
		t.Chdir(t.TempDir())
		Stripes(768).WriteIDX("stripes", nil)
		runGaggle(t, "data pack stripes -o shards --shard-samples 16")
		bucket := Must(server.Upload(t.Context(), "shards", "shards"))
		log := func() string { return string(Must(os.ReadFile("log"))) }
		defer func() { t.Log(log()) }()

		// A cache holds only a few shards, so the ranks depend on the server all the time.
		shardSize := Must(os.Stat("shards/shard-000000.tar")).Size()
		job := fmt.Sprint("train --batch-size 9 --augment --threads 1 --lanes 2 --epochs 1000000",
			" --cache-size ", 8*shardSize)
		broken := job + " --checkpoint-every 3 --out broken --data " + bucket
		advance := func(steps int) {
			last := savedStep("broken")
			Eventually(t, "a checkpoint", func() bool { return savedStep("broken") > last+steps })
		}
		random := rand.New(rand.NewPCG(1, 2))
		pause := func() { time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond)))) }

		for round := range 8 {
			ranks := startRanks(t, broken)
			if round%4 != 3 { // or else they are killed as they start
				advance(0)
			}
			if round%4 == 0 {
				waits := strings.Count(log(), "Waiting for s3://")
				pause()
				server.Kill()
				Eventually(t, "a wait", func() bool { return strings.Count(log(), "Waiting for s3://") > waits })
				OK(server.Restart(t.Context()))
				advance(30) // these are the same processes, and that is more than their caches hold
			}
			first := random.IntN(2)
			for _, rank := range []*exec.Cmd{ranks[first], ranks[1-first]} {
				pause()
				_ = rank.Process.Kill()
				_ = rank.Wait()
			}
		}

		limit := fmt.Sprint(" --max-steps ", savedStep("broken")+20)
		for _, line := range []string{broken + limit, job + limit + " --out unbroken --data shards"} {
			for _, rank := range startRanks(t, line) {
				OK(rank.Wait())
			}
		}
		if !sameWeights("broken", "unbroken") {
			t.Error("the weights differ from those of an unbroken run from disk")
		}
	})
}
