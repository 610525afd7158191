package train_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/dist"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/train"
)

// twoLayers has a backbone of random weights, whose 32 features tell Stripes apart.
func twoLayers(seed uint64) *models.Model {
	pool := nn.Func(func(x nn.Value) nn.Value { return x.AvgPool2d(4).Flatten() })
	return custom(nn.Sequential{pool, &nn.Linear{In: 49, Out: 32}, &nn.Linear{In: 32, Out: 10}}, seed)
}

// newCache gives the test an empty cache, and returns the folder of its features.
func newCache(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("GAGGLE_CACHE", dir)
	return filepath.Join(dir, "features")
}

// stripeFiles writes the first images of Stripes as a folder of classes.
func stripeFiles(t *testing.T, images int) string {
	dir := t.TempDir()
	for row := range images {
		var e data.Example
		OK(Stripes(images).Read(t.Context(), row, &e))
		WriteFile(filepath.Join(dir, fmt.Sprint(e.Label), fmt.Sprint(row, ".png")), Stripes(images).PNG(row))
	}
	return dir
}

// extract checks that the features score as the images do, and that so many were computed. It returns the warnings.
func extract(t *testing.T, m *models.Model, d data.Dataset[data.Example], computed int) (warnings string) {
	t.Helper()
	config := train.ExtractConfig{Threads: 1, Workers: 2, Notice: func(text string) { warnings += text }}
	f := Must(train.Extract(t.Context(), m, d, config))
	got := Must(train.Evaluate(t.Context(), Must(f.Head()), f, train.EvalConfig{Threads: 1}))
	want := Must(train.Evaluate(t.Context(), m, d, train.EvalConfig{Threads: 1}))
	if f.Computed() != computed || got != want {
		t.Errorf("computed %d images, expected %d; they score %v, expected %v", f.Computed(), computed, got, want)
	}
	return warnings
}

// flipped embeds a dataset that has files, and gives other images than those.
type flipped struct{ *folder.Dataset }

func (f flipped) Read(ctx context.Context, i int, dst *data.Example) error {
	err := f.Dataset.Read(ctx, i, dst)
	dst.Image.Flip()
	return err
}

func TestFeaturesAreKeptByContent(t *testing.T) {
	newCache(t)
	m, dir := twoLayers(1), stripeFiles(t, 100)
	files := Must(folder.Open(dir))
	extract(t, m, data.Subset(files, []int{5, 70, 99}), 3)
	extract(t, m, files, 97)
	extract(t, m, flipped{files}, 100)
	extract(t, m, Stripes(80), 80)
	extract(t, m, Stripes(90), 10)

	OK(os.Rename(filepath.Join(dir, files.Path(0)), filepath.Join(dir, "9", "moved.png")))
	WriteFile(filepath.Join(dir, files.Path(1)), Stripes(200).PNG(150))
	opened := Must(source.Open(t.Context(), dir, source.Config{}))
	extract(t, m, Must(train.MatchClasses(&m.Info, opened, nil)), 1)

	shards := filepath.Join(t.TempDir(), "shards")
	w := Must(wds.Create(shards, wds.WriterConfig{MaxSamples: 30}))
	OK(opened.Pack(t.Context(), w, source.PackConfig{}))
	OK(w.Close())
	packed := Must(source.Open(t.Context(), shards, source.Config{}))
	defer packed.Close()
	extract(t, m, packed, 0)
}

func TestFeaturesAreKeptByBackbone(t *testing.T) {
	newCache(t)
	m, d := twoLayers(1), Stripes(20)
	extract(t, m, d, 20)
	extract(t, twoLayers(2), d, 20)
	p := m.Preprocess
	p.Resize = 32
	extract(t, Must(m.WithPreprocess(p)), d, 20)

	// Another last layer makes no difference, and nor does being saved.
	dir := t.TempDir()
	Must(train.Run(t.Context(), m, d, train.Config{HeadOnly: true, Epochs: 1, Dir: dir}))
	extract(t, Must(models.Load(dir)), d, 0)

	// Features of another backbone are never used.
	f, other := Must(train.Extract(t.Context(), m, d, train.ExtractConfig{})), twoLayers(3)
	want := Must(train.Evaluate(t.Context(), other, d, train.EvalConfig{}))
	if got := Must(train.Evaluate(t.Context(), other, f, train.EvalConfig{})); got != want {
		t.Errorf("another model scores %v, expected %v", got, want)
	}
}

func TestATroubledCacheCostsOnlyTime(t *testing.T) {
	dir, m, d := newCache(t), twoLayers(1), Stripes(100)
	expect := func(warning, want string) {
		t.Helper()
		if !strings.Contains(warning, want) || want == "" && warning != "" {
			t.Errorf("the warning is %q, expected %q", warning, want)
		}
	}
	expect(extract(t, m, d, 100), "")
	path := Must(filepath.Glob(filepath.Join(dir, "*")))[0]
	file := read(path)
	file[len(file)-9] ^= 1
	WriteFile(path, file)
	expect(extract(t, m, d, 1), "damaged")
	expect(extract(t, m, d, 0), "")

	t.Setenv("GAGGLE_FEATURES_SIZE", "1kB")
	expect(extract(t, m, Stripes(110), 10), "may take 1kB; set GAGGLE_FEATURES_SIZE")
	t.Setenv("GAGGLE_FEATURES_SIZE", "")
	t.Setenv("GAGGLE_CACHE", path) // which is no folder
	expect(extract(t, m, d, 100), "cannot keep all the features")
}

func TestRanksShareTheExtraction(t *testing.T) {
	newCache(t)
	d := &spy{Stripes: 500}
	want := Must(train.Evaluate(t.Context(), twoLayers(1), d.Stripes, train.EvalConfig{}))
	OK(dist.Local(t.Context(), 3, func(ctx context.Context, g *dist.Group) error {
		m := twoLayers(1)
		f := Must(train.Extract(ctx, m, d, train.ExtractConfig{Threads: 1, Group: g}))
		if got := Must(train.Evaluate(ctx, m, f, train.EvalConfig{Threads: 1})); got != want || f.Computed() != 500 {
			t.Errorf("rank %d scores %v, expected %v, of %d computed", g.Rank(), got, want, f.Computed())
		}
		_, err := train.Extract(ctx, twoLayers(uint64(g.Rank())), d, train.ExtractConfig{Threads: 1, Group: g})
		if err == nil || !strings.Contains(err.Error(), "the ranks disagree: backbone") {
			t.Errorf("with a backbone of its own, rank %d got %v", g.Rank(), err)
		}
		return nil
	}))
	if len(d.read) != 500 {
		t.Errorf("%d images were read", len(d.read))
	}
}

func TestAStoppedExtractionKeepsItsWork(t *testing.T) {
	newCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	m, done := twoLayers(1), 0
	_, err := train.Extract(ctx, m, Stripes(200), train.ExtractConfig{Progress: func(images, _ int) {
		done = images
		cancel()
	}})
	if !errors.Is(err, train.ErrStopped) || done == 0 || done == 200 {
		t.Fatalf("got %v after %d images", err, done)
	}
	extract(t, m, Stripes(200), 200-done)
}

// endless has more images than there is memory for the features of.
type endless struct{ Stripes }

func (endless) Len() int { return math.MaxInt >> 24 }

func TestFeaturesMustFitInMemory(t *testing.T) {
	newCache(t)
	_, err := train.Extract(t.Context(), twoLayers(1), endless{}, train.ExtractConfig{})
	if err == nil || !strings.Contains(err.Error(), "holding 32 features for each of") {
		t.Errorf("got %v", err)
	}
}
