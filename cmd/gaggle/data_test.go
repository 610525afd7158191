package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

// addClass writes some images of one kind of stripes to a subfolder, and returns how many are kept for validation.
func (s *shell) addClass(dir, name string, kind, first, end int) (validation int) {
	var e data.Example
	for i, row := first, 20*first; i < end; row++ {
		if OK(Stripes(0).Read(s.Context(), row, &e)); e.Label != kind {
			continue
		}
		path := fmt.Sprintf("%s/%d.png", name, i)
		WriteFile(s.path(dir+"/"+path), Stripes(0).PNG(row))
		i++
		if validates(Stripes(0).PNG(row)) {
			validation++
		}
	}
	return validation
}

func (s *shell) pets(dir string, each int) {
	for kind, name := range []string{"cat", "dog", "fox"} {
		s.addClass(dir, name, 3*kind, 0, each)
	}
}

func (s *shell) serveFiles(dir string) string {
	server := httptest.NewServer(http.FileServer(http.Dir(s.path(dir))))
	s.Cleanup(server.Close)
	return server.URL
}

func TestThreeNightsOfAGrowingFolder(t *testing.T) {
	s := newShell(t)
	validation := s.addClass("d", "cat", 1, 0, 60) + s.addClass("d", "dog", 4, 0, 60)
	WriteFile(s.path("d/cat/.DS_Store"), nil)
	WriteFile(s.path("d/dog/notes.txt"), []byte("good dogs"))
	const tune = "tune --data d --model-dir r --trials 6 --epochs 6 --parallel 1 "
	if p := s.run(tune + "--json"); p.lines()[0].Samples != 120 || !strings.Contains(p.stderr.String(), "ignored 2 ") {
		t.Errorf("the first night gave %s%s", &p.stderr, &p.stdout)
	}

	validation += s.addClass("d", "dog", 4, 60, 80)
	second := s.result(tune + "--from-existing")
	if second.Samples != 20 || second.Replayed < 20 || second.Replayed > 40 || !second.Promoted || second.Comparison.Samples != validation {
		t.Errorf("the second night gave %+v, with %d validation files", second, validation)
	}

	OK(os.Rename(s.path("d"), s.path("moved")))
	validation += s.addClass("moved", "ant", 8, 0, 60)
	const moved = tune + "--from-existing --data moved"
	third := s.result(moved)
	if third.Samples != 60 || !third.Promoted || third.Accuracy < 0.9 || third.Comparison.Samples != validation {
		t.Errorf("the third night gave %+v, with %d validation files", third, validation)
	}
	if labels := Must(models.ReadInfo(s.path("r/mnist/3"))).Labels; !slices.Equal(labels, []string{"cat", "dog", "ant"}) {
		t.Errorf("the classes are %q", labels)
	}
	if r := s.result("eval r/mnist --data moved"); r.Samples != 200 || r.Accuracy < 0.9 {
		t.Errorf("eval gave %+v", r)
	}
	if r := s.result("predict r/mnist moved/ant/3.png"); r.Class != 2 || r.Label != "ant" {
		t.Errorf("predict gave %+v", r)
	}
	if r := s.result(moved); r.Samples != 0 || r.Version != 3 {
		t.Errorf("a night with no new files gave %+v", r)
	}
	if p := s.start("eval r/mnist/2 --data moved"); p.status() != 1 || !strings.Contains(p.stderr.String(), "the model lacks: ant") {
		t.Errorf("the old model gave %s", &p.stderr)
	}
}

func TestEveryKindOfDataWorksInEveryCommand(t *testing.T) {
	s := newShell(t)
	s.pets("folder", 20)
	s.pets("split/train", 20)
	s.pets("split/val", 20)
	Stripes(60).WriteIDX(s.path("idx"), nil)
	s.run("data pack folder --out shards --shard-samples 25")
	url := s.serveFiles("shards")
	s.run("data index " + url + "/shard-00000{0..2}.tar -o remote.json")
	for i, d := range []string{
		"folder", "split", "idx", "shards", "shards/index.json", "shards/shard-00000{0..2}.tar", url + "/index.json", url + "/shard-00000{0..2}.tar", "remote.json",
	} {
		model, registry := fmt.Sprint("m", i), fmt.Sprint("r", i)
		trained := s.result("train --epochs 8 --batch-size 8 --out " + model + " --data " + d + " --val " + d)
		if r := s.result("eval " + model + " --data " + d); trained.Samples != 480 || r.Accuracy != trained.Accuracy || r.Accuracy < 0.9 {
			t.Errorf("%s: train gave %+v, and eval %+v", d, trained, r)
		}
		if r := s.result("tune --smoke-test --model-dir " + registry + " --data " + d); r.Samples != 60 {
			t.Errorf("%s: tune gave %+v", d, r)
		}
		if r := s.result("data check " + d); r.Samples != 60 || r.Problems != 0 {
			t.Errorf("%s: check gave %+v", d, r)
		}
		listed := s.run("data ls --json " + d).lines()
		s.run("data get " + d + " " + listed[7].Key + ".png -o got.png")
		if got := Must(os.ReadFile(s.path("got.png"))); len(listed) != 60 || len(got) != listed[7].Fields["png"] {
			t.Errorf("%s: ls gave %d samples, and get %d bytes of %+v", d, len(listed), len(got), listed[7])
		}
	}
	s.run("models import m0 --model-dir served")
	_, at := s.listening("serve --model-dir served")
	if r := s.result("query 5 --data remote.json --url " + at.URL); !r.Correct {
		t.Errorf("query gave %+v", r)
	}
	if r := s.result("bench loader --data shards --seconds 0.01"); r.Rate <= 0 {
		t.Errorf("bench gave %+v", r)
	}
}

func TestPackShufflesAndAppends(t *testing.T) {
	s := newShell(t)
	s.pets("first", 10)
	s.addClass("second", "ant", 1, 0, 4)
	s.addClass("second", "fox", 6, 10, 14)
	classes := func() (all string) {
		for _, line := range s.run("data ls shards --json").lines() {
			all += s.run("data get shards " + line.Key + ".cls -o -").stdout.String()
		}
		return all
	}
	s.run("data pack first -o shards --shard-samples 12")
	before := classes()
	if slices.IsSorted([]byte(before)) || strings.Count(before, "1") != 10 {
		t.Errorf("the classes are %s", before)
	}
	s.fails("data pack second -o shards --append=false", 1, "30 samples already")
	s.run("data pack second -o shards")
	added, kept := strings.CutPrefix(classes(), before)
	if !kept || len(added) != 8 || strings.Count(added, "2") != 4 || strings.Count(added, "3") != 4 {
		t.Errorf("after %s came %s", before, added)
	}
	s.run("train --data shards --max-steps 1 --out m")
	if labels := Must(models.ReadInfo(s.path("m"))).Labels; !slices.Equal(labels, []string{"cat", "dog", "fox", "ant"}) {
		t.Errorf("the classes are %q", labels)
	}
}

func TestADamagedImageIsNamedOrSkipped(t *testing.T) {
	s := newShell(t)
	s.pets("d", 33)
	WriteFile(s.path("d/dog/cut.png"), Stripes(9).PNG(3)[:80])
	s.run("data pack d -o shards --no-shuffle")
	for d, name := range map[string]string{"d": "dog/cut.png", "shards": "00000066"} {
		p := s.start("data check --json " + d)
		if p.status() != 1 || len(p.lines()) != 2 || !strings.Contains(p.lines()[0].Member, name) || p.lines()[1].Problems != 1 {
			t.Errorf("%s: check gave status %d and %s", d, p.status(), &p.stdout)
		}
		train := "run -n 2 -- gaggle train --json --epochs 1 --out m-" + d + " --data " + d
		if p := s.start(train); p.status() != 1 || !strings.Contains(lastLine(p.stderr.String()), name) {
			t.Errorf("%s: train gave status %d and %s", d, p.status(), &p.stderr)
		}
		if p := s.run(train + " --max-skips 1"); p.lines()[0].Steps != 4 || !strings.Contains(p.stderr.String(), name) {
			t.Errorf("%s: with a skip, train gave %s%s", d, &p.stderr, &p.stdout)
		}
	}
}

func TestADamagedImageSuggestsSkipping(t *testing.T) {
	s := newShell(t)
	s.pets("d", 10)
	s.run("train --data d --epochs 1 --out whole")
	WriteFile(s.path("d/dog/cut.png"), Stripes(9).PNG(3)[:80])
	for _, line := range []string{"train --out m", "tune --smoke-test --model-dir r", "eval whole"} {
		if p := s.start(line + " --data d"); p.status() != 1 || !strings.Contains(lastLine(p.stderr.String()), "--max-skips") {
			t.Errorf("%s: got status %d and %s", line, p.status(), &p.stderr)
		}
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

func TestWorkersChangeNoWeight(t *testing.T) {
	s := newShell(t)
	s.pets("d", 20)
	for out, flags := range map[string]string{"a": "--augment --workers 0", "b": "--augment --workers 4", "c": "--workers 4"} {
		s.run("train --data d --out " + out + " " + flags)
	}
	if !bytes.Equal(s.weights("a"), s.weights("b")) || bytes.Equal(s.weights("b"), s.weights("c")) {
		t.Error("workers changed the weights, or augmentation did not")
	}
}

func TestPictures(t *testing.T) {
	s := newShell(t)
	for _, line := range []string{
		"data show sample --batch-size 5 --image-size 64", "data order sample --ranks 3", "data order sample --sampler chunked --limit 2500",
		"data order sample --sampler distributed-chunked --ranks 2 --chunk-size 500",
	} {
		s.run(line + " -o out.png")
		picture := Must(png.Decode(bytes.NewReader(Must(os.ReadFile(s.path("out.png"))))))
		changes := 0 // of colour, down one column; an empty plot has four
		for x, y := picture.Bounds().Dx()/3, 1; y < picture.Bounds().Dy(); y++ {
			if picture.At(x, y) != picture.At(x, y-1) {
				changes++
			}
		}
		if changes < 12 {
			t.Errorf("%s drew almost nothing: %d changes of colour", line, changes)
		}
	}
}

func TestPasswordsStayOutOfMessages(t *testing.T) {
	s := newShell(t)
	s.pets("d", 3)
	s.run("data pack d -o shards")
	url := strings.Replace(s.serveFiles("shards"), "://", "://me:secret@", 1)
	for line, want := range map[string]string{
		"data get " + url + "/ no.png -o x":                            "has no no.png",
		"data check " + url + "/no.tar":                                "has 1 problem",
		"train --classes 2 --out m --data " + url + "/":                "labels up to 2",
		"data index " + url + "/shard-000000.tar -o i.json":            "holds no password",
		"data index " + url + "/shard-000000.tar?key=secret -o q.json": "keep it private",
	} {
		p := s.start(line)
		p.status()
		if text := p.stdout.String() + p.stderr.String(); strings.Contains(text, "secret") || !strings.Contains(text, want) {
			t.Errorf("%s gave %s", line, text)
		}
	}
	if index := Must(os.ReadFile(s.path("i.json"))); bytes.Contains(index, []byte("secret")) {
		t.Errorf("the index is %s", index)
	}
}

// writeTar writes a tar file from names and contents in turn.
func (s *shell) writeTar(path string, members ...string) {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for member := range slices.Chunk(members, 2) {
		OK(w.WriteHeader(&tar.Header{Name: member[0], Size: int64(len(member[1]))}))
		Must(w.Write([]byte(member[1])))
	}
	OK(w.Close())
	WriteFile(s.path(path), b.Bytes())
}

func TestClassesBelongToTheirField(t *testing.T) {
	s := newShell(t)
	s.writeTar("a.tar", "a.png", string(Stripes(0).PNG(0)), "a.cls", "1", "a.fine", "6")
	s.run("data pack a.tar -o coarse")
	s.run("data pack a.tar -o fine --label-field fine")
	s.run("data index a.tar -o fine.json --label-field fine")
	s.fails("data pack a.tar -o fine", 1, "the field fine")
	for _, d := range []string{"coarse", "fine", "fine.json", "coarse::fine"} {
		for flags, want := range map[string]int{"": 2, " --label-field fine": 7} {
			s.run("data check " + d + flags)
			OK(os.RemoveAll(s.path("m")))
			s.run("train --max-steps 1 --out m --data " + d + flags)
			if got := Must(models.ReadInfo(s.path("m"))).Architecture.Classes; got != want {
				t.Errorf("%s%s gave %d classes, want %d", d, flags, got, want)
			}
		}
	}
}

func TestListAndGetPassADamagedSample(t *testing.T) {
	s := newShell(t)
	s.writeTar("a.tar", "a.txt", "1", "a.txt", "2", "b.txt", "3")
	if p := s.run("data ls a.tar --json"); len(p.lines()) != 2 || !strings.Contains(p.stdout.String(), "repeated") {
		t.Errorf("ls gave %s", &p.stdout)
	}
	if got := s.run("data get a.tar b.txt -o -").stdout.String(); got != "3" {
		t.Errorf("get gave %q", got)
	}
	s.fails("data get a.tar a.txt -o -", 1, "repeated")
	s.fails("data ls pipe:true", 1, "--allow-pipe")
	WriteFile(s.path("i.json"), []byte("{\n\"wids_version\": 1,\n}"))
	s.fails("data ls i.json", 1, "line 3")
}

func TestAnArchiveBesideClassesIsIgnored(t *testing.T) {
	s := newShell(t)
	s.pets("d", 2)
	s.writeTar("d/backup.tar", "a.txt", "1")
	if r := s.result("data check d"); r.Samples != 6 {
		t.Errorf("check gave %+v", r)
	}
}

func TestMatchingClassesByPositionIsAnnounced(t *testing.T) {
	s := newShell(t)
	s.pets("d", 3)
	for kind, name := range []string{"chat", "chien", "renard"} {
		s.addClass("french", name, 3*kind, 0, 3)
	}
	s.run("train --data d --epochs 1 --out m")
	for d, want := range map[string]bool{"d": false, "french": true} {
		if p := s.run("eval m --data " + d); strings.Contains(p.stderr.String(), "by position: chat is taken for cat") != want {
			t.Errorf("%s: eval said %q", d, &p.stderr)
		}
	}
}
