//go:build unix

package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/parquetkit"
)

// A photo is a sample, as the writers of datasets take it.
type photo struct {
	name string
	parquetkit.Row
}

func (p photo) class() string { return []string{"cat", "dog", "fox"}[p.Label] }

// newPhotos returns n distinct ones, of three classes in turn, whose names begin with a prefix.
func (s *shell) newPhotos(prefix string, firstRow, n int) (all []photo) {
	var e data.Example
	for row := firstRow; len(all) < n; row++ {
		if OK(Stripes(0).Read(s.Context(), row, &e)); e.Label == len(all)%3*3 {
			all = append(all, photo{fmt.Sprint(prefix, row), parquetkit.Row{Image: Stripes(0).PNG(row), Label: len(all) % 3}})
		}
	}
	return all
}

func inClassFolders(top string, photos []photo) fstest.MapFS {
	files := fstest.MapFS{}
	for _, p := range photos {
		files[top+"/"+p.class()+"/"+p.name+".png"] = &fstest.MapFile{Data: p.Image, Mode: 0o644}
	}
	return files
}

func (s *shell) writeFolders(top string, photos []photo) {
	for name, file := range inClassFolders(top, photos) {
		WriteFile(s.path(name), file.Data)
	}
}

func (s *shell) writeArchive(name string, files fstest.MapFS) {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	OK(w.AddFS(files))
	OK(w.Close())
	WriteFile(s.path(name), b.Bytes())
}

func (s *shell) writeShard(name string, photos []photo) {
	files := fstest.MapFS{}
	for _, p := range photos {
		files[p.name+".png"] = &fstest.MapFile{Data: p.Image}
		files[p.name+".json"] = &fstest.MapFile{Data: fmt.Appendf(nil, `{"pet": {"kind": %q}}`, p.class())}
	}
	s.writeArchive(name, files)
}

func (s *shell) writeParquet(name string, photos []photo) {
	var rows []parquetkit.Row
	for _, p := range photos {
		rows = append(rows, p.Row)
	}
	WriteFile(s.path(name), parquetkit.File(slices.Collect(slices.Chunk(rows, 5)), nil))
}

// A kind of dataset is written from the photos of each night so far. The latest come first, if it lets them.
type kind struct {
	name, data, flags, summary string
	write                      func(s *shell, nights [][]photo, held []photo)
}

func latestFirst(nights [][]photo) []photo {
	all := slices.Concat(nights...)
	slices.Reverse(all)
	return all
}

const nestedLabel = " --label-field json:pet.kind"

var kinds = []kind{
	{"split folders", "d", "", "folder of classes, split Training", func(s *shell, nights [][]photo, held []photo) {
		s.writeFolders("d/Training", latestFirst(nights))
		s.writeFolders("d/val", held)
		WriteFile(s.path("d/models/notes.txt"), nil)
	}},
	{"split shards", "d", nestedLabel, "shards, split train", func(s *shell, nights [][]photo, held []photo) {
		for night, photos := range nights {
			s.writeShard(fmt.Sprintf("d/train-%d.tar", night), photos)
		}
		s.writeShard("d/test-0.tar", held)
	}},
	{"table", "d/pets.csv", " --label-field pet", "table, no splits", func(s *shell, nights [][]photo, _ []photo) {
		table := "file,pet\n"
		for _, p := range latestFirst(nights) {
			WriteFile(s.path("d/"+p.name+".png"), p.Image)
			table += p.name + ".png," + p.class() + "\n"
		}
		WriteFile(s.path("d/pets.csv"), []byte(table))
	}},
	{"Parquet", "d", "", "Parquet, split train", func(s *shell, nights [][]photo, held []photo) {
		for night, photos := range nights {
			s.writeParquet(fmt.Sprintf("d/train-%d.parquet", 9-night), photos)
		}
		s.writeParquet("d/test-0.parquet", held)
	}},
	{"tar", "d.tar", "", "archive, no splits", func(s *shell, nights [][]photo, _ []photo) {
		s.writeArchive("d.tar", inClassFolders("pets", latestFirst(nights)))
	}},
	{"zip", "d.zip", "", "archive, no splits", func(s *shell, nights [][]photo, _ []photo) {
		var b bytes.Buffer
		w := zip.NewWriter(&b)
		OK(w.AddFS(inClassFolders("pets", latestFirst(nights))))
		OK(w.Close())
		WriteFile(s.path("d.zip"), b.Bytes())
	}},
}

const firstNight, secondNight = 24, 9 // new photos

func TestEachKindResumesAndRetrains(t *testing.T) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			s := newShell(t)
			nights := [][]photo{s.newPhotos("b", 0, firstNight), s.newPhotos("a", 1000, secondNight)}
			held := s.newPhotos("c", 2000, 6)
			k.write(s, nights[:1], held)
			k.checkTools(s)
			k.checkResuming(s)

			night := quickNight + k.data + k.flags
			k.wantSummary(s, s.run(night+" --layer-size 8").stderr.String())
			k.write(s, nights, held)
			if r := s.result(night + " --from-existing --force"); r.Samples != secondNight || r.Version != 2 {
				t.Errorf("the second night gave %+v", r)
			}
			k.checkSides(s, slices.Concat(nights...))
		})
	}
}

// wantSummary checks that a command said once what the first night's data is.
func (k kind) wantSummary(s *shell, said string) {
	s.Helper()
	want := fmt.Sprintf("Data %s: %s, %d samples, 3 classes.\n", k.data, k.summary, firstNight)
	if strings.Count(said, want) != 1 {
		s.Errorf("want %q once, got %s", want, said)
	}
}

func (k kind) checkTools(s *shell) {
	run := func(tool, flags string) *process {
		s.Helper()
		p := s.run("data " + tool + " " + k.data + k.flags + " --json " + flags)
		k.wantSummary(s, p.stderr.String())
		return p
	}
	listed := run("ls", "").lines()
	file := run("get", listed[0].Key+".png -o -").stdout.String()
	if len(listed) != firstNight || len(file) != listed[0].Fields["png"] {
		s.Errorf("it listed %+v, and gave a file of %d bytes", listed, len(file))
	}
	run("check", "")
	run("show", "-o batch.png --batch-size 2 --image-size 28")
	run("order", "-o order.png")
	run("pack", "-o packed")
	if r := s.result("data index packed -o packed/index.json"); r.Samples != firstNight {
		s.Errorf("it packed %d samples", r.Samples)
	}
}

func (k kind) checkResuming(s *shell) {
	line := "train --batch-size 5 --layer-size 8 --log-every 1 --data " + k.data + k.flags
	p := s.launch("-n 2", "gaggle "+line+endless+" --out out")
	s.awaitCheckpoint("out")
	OK(syscall.Kill(s.number("pid", 0, 1), syscall.SIGTERM))
	if p.status() != 75 {
		s.Fatalf("got status %d and %s", p.status(), &p.stderr)
	}
	k.wantSummary(s, s.finish("run -n 2 -- gaggle "+line))
}

// checkSides checks that the nights have trained on just those photos whose identity says so.
func (k kind) checkSides(s *shell, all []photo) {
	trained := 0
	for row, p := range all {
		validation := validates(p.Image)
		if k.name == "split shards" {
			validation = data.IsValidation(row)
		}
		if !validation {
			trained++
		}
	}
	flags := k.flags
	if !strings.HasSuffix(k.summary, "no splits") {
		s.wantTrainedOn("r/mnist", k.data+flags, 0)
		flags += " --split train"
	}
	s.wantTrainedOn("r/mnist", k.data+flags, trained)
}

func TestWorkOnMixedSplitsIsNotMisread(t *testing.T) {
	s := newShell(t)
	split := kinds[1]
	split.write(s, [][]photo{s.newPhotos("a", 0, firstNight)}, s.newPhotos("b", 1000, 6))

	train := "train --layer-size 8 --out out --data d" + split.flags
	s.run(train + " --split all --epochs 1")
	s.fails(train, 1, "--split all resumes it")
	said := s.run(train + " --out other --split test --val d --epochs 1").stderr.String()
	if !strings.Contains(said, "--val is the data that is trained on") {
		t.Errorf("it said %s", said)
	}

	night := quickNight + "d" + split.flags
	s.run(night + " --split all --layer-size 8")
	s.fails(night+" --from-existing", 1, "go on with --split all")
}
