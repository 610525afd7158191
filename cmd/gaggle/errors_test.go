package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestBadUsage(t *testing.T) {
	s := newShell(t)
	for line, want := range map[string]string{
		"trian":                              `unknown command "trian"`,
		"help nope":                          `unknown command "nope"`,
		"models lst":                         `unknown command "lst"`,
		"train --data sample":                `"out" not set`,
		"train --out= --data d":              "it is empty",
		"train --out s3://b/run":             "expected a local path",
		"tune --out s3://b/run":              "expected a local path",
		"data pack sample -o gs://b/d":       "expected a local path",
		"version s3://me:secret@b/d":         `unexpected argument "s3://b/d"`,
		"train --batch-size 0":               `"--batch-size" flag: expected a whole number from 1`,
		"train --lr NaN":                     `"--lr" flag: expected a finite number`,
		"train --model vgg":                  "expected convnet",
		"tune --day -1":                      `"--day"`,
		"tune --repeatable --searcher tpe":   "random or grid",
		"tune --reduction-factor 1":          "at least 1.01",
		"tune --name ../x":                   "not valid",
		"serve --addr nowhere":               "expected HOST:PORT",
		"eval --cache-size lots":             "expected a size",
		"train --data d --out x --gamma 0.5": "--gamma needs --schedule step",
		"eval --device cuda:-1":              "expected auto, cpu, cuda or cuda:N",
		"query six":                          `N is "six"`,
		"predict m":                          "missing IMAGE…, or --inputs",
		"run -n 2":                           "missing COMMAND",
		"version now":                        `unexpected argument "now"`,
		"tune --data sample --model-dir r --from-scratch --from-existing": "cannot both",
	} {
		s.fails(line, 2, want)
	}
}

func TestThePlainBuildSaysHowToGetAGPU(t *testing.T) {
	s := newShell(t)
	Stripes(40).WriteIDX(s.path("d"), nil)
	s.run("train --data d --out m --device auto")
	s.run("models import m --model-dir r")
	for _, line := range []string{
		"train --data d --out x", "tune --data d --model-dir x", "tune --data d --model-dir x --cpus 1", "eval m --data d", "predict m image.png",
		"serve --model-dir r --addr 127.0.0.1:0", "bench train", "bench infer",
	} {
		s.fails(line+" --device cuda:1", 1, "go install -C gpu ./cmd/gaggle")
	}
}

func TestAnUnknownArchitectureComesWithLinesToPaste(t *testing.T) {
	s := newShell(t)
	OK(safetensors.WriteFile(s.path("other.safetensors"), map[string]tensor.Tensor{"w": tensor.Of([]float32{1})}))
	if p := s.start("models show other.safetensors"); p.status() != 1 || !strings.Contains(p.stderr.String(), "\nimport torch\n") {
		t.Errorf("got status %d and %q", p.status(), &p.stderr)
	}
}

func TestBadInput(t *testing.T) {
	s := newShell(t)
	Stripes(40).WriteIDX(s.path("d"), nil)
	Stripes(40).WriteIDX(s.path("twelve"), func(row, _ int) int { return row % 12 })
	Stripes(1).WriteIDX(s.path("tiny"), nil)
	OK(os.Truncate(Stripes(40).WriteIDX(s.path("cut"), nil)+"/train-images-idx3-ubyte", 9000))
	WriteFile(Stripes(1).WriteIDX(s.path("large"), nil)+"/train-images-idx3-ubyte", IDX(make([]byte, 32*32), 1, 32, 32))
	s.run("train --data d --out m")
	s.run("models import m --model-dir r")
	WriteFile(s.path("cut.safetensors"), s.weights("m")[:5000])
	OK(safetensors.WriteFile(s.path("other.safetensors"), map[string]tensor.Tensor{"fc.bias": tensor.Of([]float32{1})}))
	OK(os.CopyFS(s.path("broken"), os.DirFS(s.path("m"))))
	OK(os.Truncate(s.path("broken/model.safetensors"), 5000))
	busy := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer busy.Close()

	for line, want := range map[string]string{
		"train --out x --data absent":                                     `"absent" does not exist`,
		"train --out x --data m":                                          "m is not a dataset",
		"train --out x --data cut":                                        "cut/train-images-idx3-ubyte: truncated",
		"train --out x --data large":                                      "32×32",
		"train --out x --data mnist":                                      "cannot download http://127.0.0.1:1/mnist/",
		"train --out x --data d --init absent":                            "absent: no such file",
		"train --out x --data d --init cut.safetensors":                   "cut.safetensors: truncated",
		"train --out x --data d --init other.safetensors --model convnet": "missing conv1.weight",
		"train --out x --data d --classes 3":                              "labels up to 9",
		"train --out x --data cut.safetensors":                            "is not a dataset",
		"train --out x --data pipe:true":                                  "pipe",
		"data get d 00000001.jpg -o x":                                    "but it has 00000001.png, 00000001.cls",
		"train --out x --data d --val twelve":                             "labels up to 11",
		"train --out m --data d --lr 0.5":                                 "lr is 0.01 there, and 0.5 now",
		"train --out cut.safetensors --data d":                            "not a directory",
		"eval broken --data d":                                            "checksum",
		"eval absent --data d":                                            "no such file",
		"predict m cut.safetensors":                                       "not a PNG",
		"tune --data mnist --model-dir x --from-existing":                 "--from-scratch first",
		"tune --data tiny --model-dir x":                                  "too few samples",
		"models list --model-dir r/mnist":                                 "the folder above it",
		"serve --model-dir m --addr 0":                                    "is a model folder",
		"train --out r/mnist/1 --data d":                                  "never change",
		"train --out r/mnist --data d":                                    "never change",
		"serve --model-dir x --addr 0":                                    "does not exist",
		"serve --model-dir . --addr " + busy.Addr().String():              "address already in use",
		"demo --exit --addr " + busy.Addr().String():                      "address already in use",
		"query 0 --url 127.0.0.1:1":                                       "no answer from",
	} {
		s.fails(line, 1, want)
	}
	for _, flags := range []string{"--out y", "--out z --val d --max-steps 1"} { // these fail once they have begun
		p := s.start("train --data d --lr 1e30 " + flags)
		if p.status() != 1 || !strings.Contains(p.stderr.String(), "\ngaggle: training diverged") {
			t.Errorf("%s: got status %d and %q", flags, p.status(), &p.stderr)
		}
	}
	if _, err := os.Stat(s.path("x")); err == nil {
		t.Error("a failed command made its output folder")
	}
	s.run("eval m --data d") // the run that was refused left it alone

	s.env = append(s.env, "GAGGLE_CPU=mmx")
	s.fails("version", 1, "GAGGLE_CPU")
}

func TestABadReplyIsNeverAPrediction(t *testing.T) {
	s := newShell(t)
	replies := map[string]string{"/page": "<html>", "/empty": "{}", "/null": `{"result":[null]}`, "/bare": `{"result":[9]}`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply := replies[r.URL.Path]; reply == "" || r.Method != http.MethodPost {
			http.Error(w, `{"error":"on fire"}`, http.StatusInternalServerError)
		} else {
			Must(io.WriteString(w, reply))
		}
	}))
	defer server.Close()
	query := "query 0 --data sample --url " + server.URL
	for path, want := range map[string]string{"/page": "expected JSON", "/empty": "one class", "/null": "one class", "": "500 Internal Server Error: on fire"} {
		s.fails(query+path, 1, want)
	}
	s.fails("query 1000 --data sample --url "+server.URL, 1, "0 to 999")
	if r := s.result(query + "/bare"); !r.Correct || r.Response != 9 {
		t.Errorf("got %+v", r)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	s := newShell(t)
	child := regexp.MustCompile(`(?m)^  ([a-z]+) `)
	commands := []string{""}
	for i := 0; i < len(commands); i++ {
		help := s.run(commands[i] + " --help").stdout.String()
		if !strings.Contains(help, "Examples:") {
			t.Errorf("gaggle%s has no example", commands[i])
		}
		_, children, _ := strings.Cut(help, "Available Commands:")
		for _, m := range child.FindAllStringSubmatch(children, -1) {
			if m[1] != "help" && commands[i] != " completion" {
				commands = append(commands, commands[i]+" "+m[1])
			}
		}
	}
	if len(commands) < 15 || !strings.Contains(s.run("completion bash").stdout.String(), "complete -o") {
		t.Errorf("found the commands %q, or no completion script", commands)
	}
}
