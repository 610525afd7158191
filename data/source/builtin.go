package source

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// Sample names the dataset that needs no download: 6,000 training and 1,000 test images of Fashion-MNIST.
const Sample = "sample"

//go:embed sample
var sampleFiles embed.FS

// SampleLicence returns the credit and licence of the images of [Sample].
func SampleLicence() string {
	text, _ := sampleFiles.ReadFile("sample/LICENSE") // it is embedded
	return string(text)
}

// A builtin is a dataset of IDX files that is known by name.
type builtin struct {
	labels      []string
	mirrors     []string // none for Sample
	train, test checksums
}

// checksums are the SHA-256 of a split's two files, unpacked.
type checksums struct{ images, labels string }

var fashionLabels = []string{
	"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
}

var builtins = map[string]builtin{
	Sample: {labels: fashionLabels},
	"mnist": {
		mirrors: []string{
			"https://ossci-datasets.s3.amazonaws.com/mnist",
			"https://storage.googleapis.com/cvdf-datasets/mnist",
		},
		train: checksums{
			images: "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
			labels: "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
		},
		test: checksums{
			images: "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
			labels: "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
		},
	},
	"fashion-mnist": {
		labels: fashionLabels,
		mirrors: []string{
			"https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
			"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
		},
		train: checksums{
			images: "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
			labels: "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
		},
		test: checksums{
			images: "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
			labels: "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
		},
	},
}

// builtinName returns the spelling under which spec would be in builtins.
func builtinName(spec string) string { return strings.ReplaceAll(strings.ToLower(spec), "_", "-") }

func (d *Dataset) openBuiltin(ctx context.Context, spec string) error {
	name := builtinName(spec)
	d.name = name
	d.labels = builtins[name].labels
	split, err := d.pickIDX()
	if err != nil {
		return err
	}
	if name == Sample {
		return d.openSample(split)
	}
	dir, err := download(ctx, name, split, &d.config)
	if err != nil {
		return err
	}
	return d.openIDX(ctx, dir)
}

func (d *Dataset) openSample(split idx.Split) error {
	dir, err := fs.Sub(sampleFiles, "sample")
	if err != nil {
		return err
	}
	files, err := idx.OpenFS(dir, split)
	if err != nil {
		return err
	}
	d.examples = files
	d.classes = files.Classes()
	return nil
}

// download makes sure that the cache holds a split of a built-in dataset, and returns its folder there.
func download(ctx context.Context, name string, split idx.Split, c *Config) (string, error) {
	cache, err := remote.CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "datasets", name)

	downloader := remote.Downloader{Mirrors: builtins[name].mirrors}
	if mirror := os.Getenv("GAGGLE_MIRROR"); mirror != "" {
		downloader.Mirrors = []string{strings.TrimSuffix(mirror, "/") + "/" + name}
	}
	announced := ""
	downloader.Progress = func(f remote.File, done int64) {
		if f.Name != announced {
			announced = f.Name
			c.noticef("Downloading %s to %s", f.Name, dir)
		}
		c.progress(Progress{Task: f.Name, Done: done, Total: f.Size, Bytes: true})
	}
	for _, f := range builtins[name].files(split == idx.Test) {
		if err := downloader.Fetch(ctx, dir, f); err != nil {
			const advice = "a folder of the IDX files also serves as --data, and GAGGLE_MIRROR names another server"
			return "", fmt.Errorf("%w (%s)", err, advice)
		}
	}
	return dir, nil
}

// files returns the two files of the training or the test split.
func (b builtin) files(test bool) []remote.File {
	const imagesHeader, labelsHeader, pixels = 16, 8, 28 * 28
	prefix, samples, sums := "train", int64(60_000), b.train
	if test {
		prefix, samples, sums = "t10k", 10_000, b.test
	}
	return []remote.File{
		{Name: prefix + "-images-idx3-ubyte", Size: imagesHeader + samples*pixels, SHA256: sums.images},
		{Name: prefix + "-labels-idx1-ubyte", Size: labelsHeader + samples, SHA256: sums.labels},
	}
}
