package compat

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestWeightsAfterShortRuns(t *testing.T) {
	var f facts
	f.addLines(newWorkspace(t).run("user weights"))
	f.compare(t, "weights")
}

func TestFixturesAreNeverRewritten(t *testing.T) {
	root := filepath.Join("testdata", "stored")
	listed := lines("testdata/stored.sha256")
	walk(root, func(path string) {
		name := filepath.ToSlash(Must(filepath.Rel(root, path)))
		i := slices.Index(listed, fmt.Sprintf("%x  %s", sha256.Sum256(Must(os.ReadFile(path))), name))
		if i < 0 {
			t.Errorf("%s is not as the release wrote it", path)
			return
		}
		listed = slices.Delete(listed, i, i+1)
	})
	for _, line := range listed {
		t.Errorf("no file matches %s", line)
	}
}

// addValues adds some values of a command's result.
func (f *facts) addValues(subject string, result map[string]any, keys ...string) {
	for _, key := range keys {
		f.add("%s: %s is %s", subject, key, Must(json.Marshal(result[key])))
	}
}

// addWeights adds the checksum of a model folder's weights.
func (f *facts) addWeights(w *workspace, dir string) {
	f.add("%s: exact weights %x", dir, sha256.Sum256(w.read(dir+"/model.safetensors")))
}

// addPreprocess adds how a model folder prepares images.
func (f *facts) addPreprocess(w *workspace, dir string) {
	var info map[string]any
	OK(json.Unmarshal(w.read(dir+"/model.json"), &info))
	f.addValues(dir, info, "preprocess")
}

// appended returns the lines that work adds to a file, whose earlier lines it must keep.
func (w *workspace) appended(name string, work func()) []map[string]any {
	w.t.Helper()
	before := w.read(name)
	work()
	added, kept := bytes.CutPrefix(w.read(name), before)
	if !kept {
		w.t.Fatalf("%s lost lines that the release wrote", name)
	}
	return jsonLines(string(added))
}

// started returns the trials that start among a journal's events.
func started(events []map[string]any) (trials []any) {
	for _, event := range events {
		if event["event"] == "start" {
			trials = append(trials, event["trial"])
		}
	}
	return trials
}

const nextNight = "--from-existing --trials 3 --epochs 3 --parallel 1"

func TestFolderRegistryAnswersAndRollsBack(t *testing.T) {
	w := newWorkspace(t, "folder-registry", "later")
	var f facts
	for _, version := range jsonLines(w.run("gaggle --json models list --model-dir folder-registry")) {
		f.addValues(fmt.Sprint("version ", version["version"]), version, "name", "live", "accuracy", "config", "published")
	}

	const image = "later/cyan/60.jpg"
	url := w.listen("serve --model-dir folder-registry")
	served := func() map[string]any {
		return jsonLines(string(request(t, "POST", url+"/mnist", w.read(image)).body))[0]
	}
	predict := func(when string) {
		p := w.result("predict folder-registry/mnist " + image)
		f.add("%s: predicts %s with probability %.3f", when, p["label"], p["probability"])
		f.addValues(when+", served", served(), "version", "labels")
	}
	predict("as stored")

	f.addValues("rollback", w.result("models rollback --model-dir folder-registry"), "version", "live")
	Eventually(t, "the server to follow the rollback", func() bool { return served()["version"] == 1.0 })
	predict("rolled back")
	f.compare(t, "folder-registry-answers")
}

func TestFolderRegistryGoesOn(t *testing.T) {
	w := newWorkspace(t, "folder-registry", "photos")
	const tune = "tune --data photos --model-dir folder-registry "
	var f facts
	f.addValues("no new files", w.result(tune+nextNight), "samples", "epochs", "version", "promoted")

	w.copy("later", "photos")
	f.addValues("new files", w.result(tune+nextNight+" --force"), "samples", "replayed", "version", "promoted")
	f.addWeights(w, "folder-registry/mnist/3")
	f.addValues("the night after", w.result(tune+nextNight), "samples", "epochs", "version", "promoted")
	f.compare(t, "folder-registry-goes-on")
}

func TestFolderRegistryResumesItsSearch(t *testing.T) {
	w := newWorkspace(t, "folder-registry", "photos")
	w.copy("later", "photos")
	var f facts
	events := w.appended("folder-registry/.searches/mnist-1e28624f85dd/journal.jsonl", func() {
		result := w.result("tune --data photos --model-dir folder-registry --from-existing " +
			"--trials 3 --epochs 20 --parallel 1 --scheduler none")
		f.addValues("result", result, "samples", "replayed", "version")
	})
	f.add("runs trials %v", started(events))
	f.addWeights(w, "folder-registry/mnist/3")
	f.compare(t, "folder-registry-resumes")
}

func TestShardRegistryGoesOn(t *testing.T) {
	w := newWorkspace(t, "shard-registry", "shards", "later")
	const tune = "tune --data shards --model-dir shard-registry "
	var f facts
	f.addValues("no new shards", w.result(tune+nextNight), "samples", "epochs", "version", "promoted")

	w.run("gaggle data pack later --out shards")
	f.addValues("new shards", w.result(tune+nextNight+" --force"), "samples", "replayed", "version", "promoted")
	f.addWeights(w, "shard-registry/mnist/2")
	f.addPreprocess(w, "shard-registry/mnist/2")
	f.compare(t, "shard-registry")
}

// The release knew these shards by pixels that are no longer theirs, and by only some of their files.
func TestCameraRegistryHasSeenItsShards(t *testing.T) {
	w := newWorkspace(t, "camera-registry", "camera-shards")
	var f facts
	result := w.result("tune --data camera-shards --model-dir camera-registry --max-skips 5 " + nextNight)
	f.addValues("no new shards", result, "samples", "epochs", "version", "promoted")
	f.compare(t, "camera-registry")
}

func TestSampleRegistryGoesOn(t *testing.T) {
	w := newWorkspace(t, "sample-registry")
	const tune = "tune --data sample --model-dir sample-registry --from-existing --smoke-test --force --day "
	var f facts
	f.addValues("live", w.result("models list --model-dir sample-registry"), "version", "live", "day")
	f.addValues("the same day", w.result(tune+"1"), "samples", "epochs", "version", "promoted")
	f.addValues("the next day", w.result(tune+"2"), "samples", "replayed", "version", "promoted")
	f.addWeights(w, "sample-registry/mnist/3")
	f.compare(t, "sample-registry")
}

func TestShardsOpenAndGrow(t *testing.T) {
	w := newWorkspace(t, "shards", "photos", "later")
	var f facts
	listing := w.run("gaggle --json data ls shards")
	for row, sample := range jsonLines(listing) {
		if row%12 == 0 {
			f.addValues(fmt.Sprint("row ", row), sample, "key", "fields")
		}
	}
	f.addValues("as stored", w.result("data check shards"), "samples", "problems")

	w.run("gaggle data pack photos --out again --shard-samples 25")
	if !bytes.Equal(w.read("again/index.json"), w.read("shards/index.json")) {
		t.Errorf("packing the same photos gives another index:\n%s", w.read("again/index.json"))
	}

	f.addValues("appending", w.result("data pack later --out shards"), "samples", "added")
	f.addValues("grown", w.result("data check shards"), "samples", "problems")
	if !strings.HasPrefix(w.run("gaggle --json data ls shards"), listing) {
		t.Error("appending changed the old rows")
	}
	f.compare(t, "shards")
}

func TestOwnNetworkLoadsAndTrains(t *testing.T) {
	var f facts
	f.addLines(newWorkspace(t, "own-network", "later").run("user load"))
	f.compare(t, "own-network")
}

func TestLibraryRunResumes(t *testing.T) {
	w := newWorkspace(t, "adamw-run", "photos", "later")
	var f facts
	for _, line := range w.appended("adamw-run/metrics.jsonl", func() { f.addLines(w.run("user finish")) }) {
		f.add("logs step %v of epoch %v after %v samples", line["step"], line["epoch"], line["samples"])
	}
	f.compare(t, "adamw-run")
}

func TestCommandRunContinues(t *testing.T) {
	w := newWorkspace(t, "sgd-run", "photos", "later")
	const train = "gaggle train --data photos --val later --layer-size 8 --batch-size 8 --epochs 2 --out sgd-run"
	var f facts
	for _, line := range w.appended("sgd-run/metrics.jsonl", func() { w.run(train) }) {
		f.add("logs step %v of epoch %v after %v samples", line["step"], line["epoch"], line["samples"])
	}
	f.addWeights(w, "sgd-run")
	f.addPreprocess(w, "sgd-run")
	f.compare(t, "sgd-run")
}

func TestTPESearchResumes(t *testing.T) {
	w := newWorkspace(t, "tpe-search", "space.yaml")
	const tune = "tune --space space.yaml --metric loss --mode min --searcher tpe --epochs 4 --parallel 1 " +
		"--out tpe-search --trials %d -- user trial {x} {y}"
	var f facts
	f.addValues("as stored", w.result(fmt.Sprintf(tune, 12)), "trial", "config", "score", "step", "trials", "failed")

	for _, event := range w.appended("tpe-search/journal.jsonl", func() { w.result(fmt.Sprintf(tune, 15)) }) {
		if event["event"] == "start" {
			f.add("trial %v: exact settings %v", event["trial"], event["config"])
		}
	}
	f.add("runs trials %v", slices.Compact(lines(w.path("trials.log"))))
	f.compare(t, "tpe-search")
}
