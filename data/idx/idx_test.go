package idx_test

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/idx"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const imageFile, labelFile = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"

var images, labels = IDX([]byte("abcdefghijkl"), 2, 2, 3), IDX([]byte{4, 1}, 2)

type files = map[string][]byte

func open(t *testing.T, split idx.Split, content files) (*idx.Dataset, error) {
	dir := filepath.Join(t.TempDir(), "a [folder]")
	WriteFile(filepath.Join(dir, "README"), nil)
	for name, file := range content {
		WriteFile(filepath.Join(dir, name), file)
	}
	return idx.Open(dir, split)
}

func TestLayouts(t *testing.T) {
	for name, content := range map[string]files{
		"plain":  {imageFile: images, labelFile: labels, "._" + imageFile: nil, "t10k-images-idx3-ubyte": nil},
		"Debian": {imageFile + ".gz": Gzip(images), labelFile + ".gz": Gzip(labels)},
		"torchvision": {
			"MNIST/raw/" + imageFile: images, "MNIST/raw/" + imageFile + ".gz": nil, "MNIST/raw/" + labelFile + ".gz": Gzip(labels),
		},
		"its inside": {"raw/" + imageFile: images, "raw/" + labelFile: labels},
		"dots":       {"train-images.idx3-ubyte": images, "Train-Labels.IDX1-UBYTE": labels, imageFile + "/" + imageFile: nil},
		"misnamed":   {imageFile + ".gz": images, labelFile: Gzip(labels)},
		"prefixed":   {"emnist-digits-" + imageFile: images, "emnist-digits-" + labelFile: labels},
	} {
		d, err := open(t, idx.Train, content)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		var e data.Example
		OK(d.Read(t.Context(), 1, &e))
		if d.Len() != 2 || d.Classes() != 5 || e.Label != 1 || e.Image.Width != 3 || e.Image.Height != 2 || string(e.Image.Pix) != "ghijkl" {
			t.Errorf("%s: got %d samples, the second being %+v", name, d.Len(), e)
		}
		WantError(t, d.Read(t.Context(), 2, &e), "no sample 2")
	}
}

func TestBadFolders(t *testing.T) {
	flipped := Gzip(images)
	flipped[len(flipped)-6] ^= 1
	for want, content := range map[string]files{
		"found neither":                    {},
		"but no train-labels":              {imageFile: images},
		"more than one dataset":            {"MNIST/raw/" + imageFile: images, "KMNIST/raw/" + imageFile: images},
		"has 2 images, but":                {imageFile: images, labelFile: IDX([]byte{1}, 1)},
		imageFile + ": truncated":          {imageFile: images[:20], labelFile: labels},
		labelFile + ": truncated":          {imageFile: images, labelFile: nil},
		".gz: truncated":                   {imageFile + ".gz": Gzip(images)[:30], labelFile: labels},
		"checksum":                         {imageFile + ".gz": flipped, labelFile: labels},
		"more in the file":                 {imageFile: append(slices.Clone(images), 0), labelFile: labels},
		"begin 00000803, found 00000801":   {imageFile: labels, labelFile: labels},
		"promises the shape [1000000 28 2": {imageFile: Gzip(IDX(nil, 1e6, 28, 28)), labelFile: labels},
		"to 8 GiB":                         {imageFile: IDX(nil, 1<<30, 1<<30, 1<<30), labelFile: labels},
		"shape [0]":                        {imageFile: images, labelFile: IDX(nil, 0)},
	} {
		WantError(t, Err(open(t, idx.Train, content)), want, "a [folder]")
	}
	WantError(t, Err(open(t, idx.Test, files{imageFile: images, labelFile: labels})), "t10k-images")
}

func FuzzOpen(f *testing.F) {
	f.Add(images, labels)
	f.Add(Gzip(images), Gzip(labels))
	f.Fuzz(func(t *testing.T, images, labels []byte) {
		d, err := idx.OpenFS(fstest.MapFS{imageFile: {Data: images}, labelFile: {Data: labels}}, idx.Train)
		if err != nil {
			return
		}
		var e data.Example
		OK(d.Read(t.Context(), d.Len()-1, &e))
		if images[0] == 0 && !bytes.HasSuffix(images, e.Image.Pix) || e.Label >= d.Classes() {
			t.Fatalf("the last sample is %+v", e)
		}
	})
}
