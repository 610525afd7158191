package source

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// Sample is the name of the dataset within the command.
const Sample = "sample"

//go:embed sample
var sample embed.FS

// Licence returns the credit and licence of the images within the command.
func Licence() string {
	text, _ := sample.ReadFile("sample/LICENSE")
	return string(text)
}

var fashionLabels = []string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}

type builtin struct {
	labels  []string
	mirrors []string // none for Sample
	sums    [2][2]string
}

// The checksums are of the images and the labels of each split.
var builtins = map[string]builtin{
	Sample: {labels: fashionLabels},
	"mnist": {
		mirrors: []string{"https://ossci-datasets.s3.amazonaws.com/mnist", "https://storage.googleapis.com/cvdf-datasets/mnist"},
		sums: [2][2]string{
			idx.Train: {"ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db", "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"},
			idx.Test:  {"0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7", "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"},
		},
	},
	"fashion-mnist": {
		labels: fashionLabels,
		mirrors: []string{
			"https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
			"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
		},
		sums: [2][2]string{
			idx.Train: {"c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888", "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
			idx.Test:  {"5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b", "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
		},
	},
}

func (b builtin) files(split idx.Split) []remote.File {
	prefix, n := "train", int64(60_000)
	if split == idx.Test {
		prefix, n = "t10k", 10_000
	}
	return []remote.File{
		{Name: prefix + "-images-idx3-ubyte", Size: 16 + n*28*28, SHA256: b.sums[split][0]},
		{Name: prefix + "-labels-idx1-ubyte", Size: 8 + n, SHA256: b.sums[split][1]},
	}
}

func (b builtin) open(ctx context.Context, name string, split idx.Split, display *term.Display) (*idx.Dataset, error) {
	if name == Sample {
		files, err := fs.Sub(sample, "sample")
		if err != nil {
			return nil, err
		}
		return idx.OpenFS(files, split)
	}
	cache, err := remote.CacheDir()
	if err != nil {
		return nil, err
	}
	dir, current := filepath.Join(cache, "datasets", name), ""
	fetcher := remote.Downloader{Mirrors: b.mirrors, Progress: func(f remote.File, done int64) {
		if f.Name != current {
			current = f.Name
			display.Printf("Downloading %s to %s", f.Name, dir)
		}
		if display.Due() {
			display.Progress(f.Name, done, f.Size, fmt.Sprintf("%.1f of %.1f MB", float64(done)/1e6, float64(f.Size)/1e6))
		}
	}}
	if mirror := os.Getenv("GAGGLE_MIRROR"); mirror != "" {
		fetcher.Mirrors = []string{strings.TrimSuffix(mirror, "/") + "/" + name}
	}
	defer display.Show("")
	for _, f := range b.files(split) {
		if err := fetcher.Fetch(ctx, dir, f); err != nil {
			return nil, fmt.Errorf("%w (a folder of the IDX files also serves as --data, and GAGGLE_MIRROR names another server)", err)
		}
	}
	return idx.Open(dir, split)
}
