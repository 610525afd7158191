package cli

// This file reads the image files of gaggle predict into batches, on all cores, while the model runs.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxImageFile is the most bytes that predict reads of a file.
const maxImageFile = 512 << 20

// An imageBatch is some consecutive files, as a model's input.
type imageBatch struct {
	files    []string
	failures []error   // of each file; nil if it was read
	input    []float32 // a row for each file, whose content is undefined after a failure

	unread atomic.Int64  // the files that workers have yet to finish
	ready  chan struct{} // gets a value once there are none
}

// An imageJob is one file of a batch.
type imageJob struct {
	batch *imageBatch
	row   int
}

// imageBatches yields files in order, so many at a time. A batch is valid until the next is yielded.
// The sequence ends early if ctx does.
func imageBatches(ctx context.Context, files []string, p vision.Preprocess, rows int) iter.Seq[*imageBatch] {
	return func(yield func(*imageBatch) bool) {
		workers := min(runtime.GOMAXPROCS(0), len(files))
		ahead := 2 + workers/rows // batches, enough to occupy every worker while the model has one
		size := graph.Size(p.Shape())

		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		jobs := make(chan imageJob, ahead*rows)
		defer close(jobs)
		for range workers {
			go readImages(ctx, jobs, p, size)
		}

		begin := func(b *imageBatch) *imageBatch {
			b.files = files[:min(rows, len(files))]
			files = files[len(b.files):]
			b.failures = slices.Grow(b.failures[:0], len(b.files))[:len(b.files)]
			b.input = slices.Grow(b.input[:0], len(b.files)*size)[:len(b.files)*size]
			b.unread.Store(int64(len(b.files)))
			for row := range b.files {
				jobs <- imageJob{b, row}
			}
			return b
		}
		var queue []*imageBatch
		for len(queue) < ahead && len(files) > 0 {
			queue = append(queue, begin(&imageBatch{ready: make(chan struct{}, 1)}))
		}
		for len(queue) > 0 {
			b := queue[0]
			queue = slices.Delete(queue, 0, 1)
			select {
			case <-ctx.Done(): // without waiting for a file that blocks, such as a pipe
				return
			case <-b.ready:
			}
			if !yield(b) {
				return
			}
			if len(files) > 0 {
				queue = append(queue, begin(b))
			}
		}
	}
}

// readImages fills rows of so many values, until there are no more jobs or ctx ends.
func readImages(ctx context.Context, jobs <-chan imageJob, p vision.Preprocess, size int) {
	var content bytes.Buffer
	for job := range jobs {
		if ctx.Err() != nil {
			return
		}
		b := job.batch
		b.failures[job.row] = readImage(b.input[job.row*size:], b.files[job.row], p, &content)
		if b.unread.Add(-1) == 0 {
			b.ready <- struct{}{}
		}
	}
}

// readImage writes a file's input to the start of dst. It reads the file into content.
func readImage(dst []float32, file string, p vision.Preprocess, content *bytes.Buffer) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	content.Reset()
	content.Grow(int(min(info.Size(), maxImageFile)) + bytes.MinRead) // or its doubling would take thrice the file's size
	if _, err := content.ReadFrom(io.LimitReader(f, maxImageFile+1)); err != nil {
		return err
	}
	if content.Len() > maxImageFile {
		return fmt.Errorf("%s: an image file may take up to %d MiB", file, maxImageFile>>20)
	}

	if err := p.ApplyFile(dst, content.Bytes()); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}
