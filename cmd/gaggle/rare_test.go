package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"image"
	"image/png"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

// clothes returns the first rows of the built-in sample as files, by the name of their class.
func clothes(t *testing.T, rows int) map[string][][]byte {
	names := map[int]string{0: "top", 1: "trouser", 4: "coat", 7: "sneaker", 8: "bag"}
	sample := Must(source.Open(t.Context(), "sample", source.Config{}))
	files := map[string][][]byte{}
	var e data.Example
	for row := range rows {
		OK(sample.Read(t.Context(), row, &e))
		if name, ok := names[e.Label]; ok {
			var file bytes.Buffer
			encoder := png.Encoder{CompressionLevel: png.NoCompression}
			OK(encoder.Encode(&file, &image.Gray{Pix: e.Image.Pix, Stride: 28, Rect: image.Rect(0, 0, 28, 28)}))
			files[name] = append(files[name], file.Bytes())
		}
	}
	return files
}

func TestANightLearnsAClassOfTenFilesAndKeepsIt(t *testing.T) {
	s, files := newShell(t), clothes(t, 4000)
	write := func(dir, class string, contents [][]byte) {
		for _, content := range contents {
			WriteFile(s.path(fmt.Sprintf("%s/%s/%x.png", dir, class, sha256.Sum256(content))), content)
		}
	}
	for _, class := range []string{"top", "trouser", "sneaker", "bag"} {
		write("d", class, files[class][:250])
		write("old", class, files[class][300:330])
	}
	write("new", "coat", files["coat"][200:300])
	const tune = "tune --data d --model-dir r --trials 1 --epochs 6 --lr 0.02 --momentum 0.5 --batch-size 16 "
	s.night(tune, "")

	var unvalidated [][]byte
	for _, content := range files["coat"] {
		if len(unvalidated) < 10 && !validates(content) {
			unvalidated = append(unvalidated, content)
		}
	}
	write("d", "coat", unvalidated)
	check := func(night result) {
		t.Helper()
		version := fmt.Sprint("r/mnist/", night.Version)
		coats, old := s.night("eval "+version+" --data new", ""), s.night("eval "+version+" --data old", "")
		t.Logf("%s has a recall of %v, and an accuracy of %v on the old classes", version, coats.Accuracy, old.Accuracy)
		if !night.Promoted || coats.Accuracy < 0.5 || old.Accuracy < 0.85 {
			t.Errorf("the night gave %+v", night)
		}
	}
	check(s.night(tune+"--from-existing", "few samples of coat"))
	write("d", "top", files["top"][250:300])
	check(s.night(tune+"--from-existing --force", "few samples of coat"))

	write("d", "coat", files["coat"][:200])
	grown := s.night(tune+"--from-existing", "")
	if info := Must(models.ReadInfo(s.path(fmt.Sprint("r/mnist/", grown.Version)))); info.Metrics["balanced_accuracy"] != 0 {
		t.Errorf("the class has grown, and the night is still balanced: %v", info.Config)
	}
}

func TestANightInheritsBalance(t *testing.T) {
	s := newShell(t)
	s.pets("d", 20)
	const tune = "tune --data d --model-dir r --smoke-test --force "
	s.night(tune+"--balance", "balanced accuracy")
	s.pets("d", 25)
	s.night(tune+"--from-existing", "The live model had --balance")
	s.pets("d", 30)
	s.addClass("d", "ant", 1, 0, 10)
	s.night(tune+"--from-existing --balance=false", "")
	for version, want := range []bool{true, true, false} {
		info := Must(models.ReadInfo(s.path(fmt.Sprint("r/mnist/", version+1))))
		if _, scored := info.Metrics["balanced_accuracy"]; scored != want || (info.Config["balance"] == true) != want {
			t.Errorf("version %d has %v and %v", version+1, info.Config, info.Metrics)
		}
	}
}
