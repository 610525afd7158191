package data_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// embedding has a folder's method Encoded, which a loader must not trust.
type embedding struct{ *folder.Dataset }

func (e embedding) Read(ctx context.Context, i int, dst *data.Example) error {
	return e.Dataset.Read(ctx, i, dst)
}

func TestLoaderReadsOurFilesAndAUsersPixels(t *testing.T) {
	dir := t.TempDir()
	for i := range 3 {
		WriteFile(filepath.Join(dir, fmt.Sprint(i), "photo.jpg"), JPEG(Noise(90+i, 80, 3)))
	}
	files, rows := Must(folder.Open(dir)), []int{2, 0}
	load := func(d data.Dataset[data.Example], reduce bool) (input []float32, err error) {
		loader := data.Loader{Dataset: data.Subset(d, rows), Augment: &vision.Augmentation{}, NoShuffle: true}
		loader.Preprocess = vision.Preprocess{Crop: 3, Mean: []float64{0}, Std: []float64{1}, Reduce: reduce}
		for batch, err := range loader.Epoch(t.Context(), 0) {
			if err != nil {
				return nil, err
			}
			if !slices.Equal(batch.Labels, rows) {
				t.Errorf("the labels are %v, want %v", batch.Labels, rows)
			}
			input = append(input, batch.Input...)
		}
		return input, nil
	}

	whole := Must(load(embedding{files}, false))
	if !slices.Equal(Must(load(files, false)), whole) {
		t.Error("decoding only the crop changed the batch")
	}
	if slices.Equal(Must(load(files, true)), whole) {
		t.Error("a folder's files were not reduced")
	}
	if !slices.Equal(Must(load(embedding{files}, true)), whole) {
		t.Error("a user's Read was passed over")
	}

	OK(os.Truncate(files.FullPath(2), 1000))
	WantError(t, Err(load(files, true)), files.FullPath(2), "damaged JPEG")
}
