package cli

// This file has gaggle predict for image files.

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/sheet"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// An imageRun answers files a batch at a time, and gathers what is to be written at the end.
type imageRun struct {
	*predictCommand
	runner    *nn.Runner
	signature nn.Signature

	printed  bytes.Buffer      // answers on their way to standard output
	lines    [][]string        // for --csv: those of the batch
	table    bytes.Buffer      // and those of the batches before, as text
	values   map[string][]byte // for --outputs: each output of every answer
	first    namedTensors      // and the first answer, for the shapes
	answered int

	// Main reports the error that is returned. So that none is reported twice, each waits here until the next one.
	lastFailure error
}

func (c *predictCommand) runImages(ctx context.Context, paths []string) error {
	r := &imageRun{predictCommand: c, signature: c.model.Net.Signature(), values: map[string][]byte{}}
	var files []string
	for _, path := range paths {
		found, err := r.imagesAt(path)
		if err != nil {
			r.fail(err)
		}
		files = append(files, found...)
	}
	if err := r.answerAll(ctx, files); err != nil {
		r.fail(err)
	} else if err := r.writeFiles(); err != nil {
		r.fail(err)
	}
	return r.lastFailure
}

func (r *imageRun) fail(err error) {
	if r.lastFailure != nil {
		r.display.Printf("gaggle: %s", remote.Redact(r.lastFailure.Error()))
	}
	r.lastFailure = err
}

// imagesAt returns the images in a folder, or any other path as it is.
func (r *imageRun) imagesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	images, foreign, err := folder.Images(path)
	if len(foreign) > 0 {
		r.display.Printf("warning: %s also has %s", path, foreign)
	}
	return images, err
}

// answerAll prints the answers for some files. It returns an error that must end the command.
func (r *imageRun) answerAll(ctx context.Context, files []string) (err error) {
	rows := 1
	if r.signature.Batched {
		const maxRows, maxValues = 64, 1 << 21 // large images gain nothing from a large batch
		rows = min(max(maxValues/graph.Size(r.model.Preprocess.Shape()), 1), maxRows)
	}
	r.runner, err = r.model.Net.Runner(nn.PlanConfig{MaxBatch: rows, Threads: r.threads})
	if err != nil {
		return err
	}
	defer r.runner.Close()

	// The answers are written a batch at a time, and on a terminal only while the bar is off the screen.
	stdout := r.stdout
	r.stdout = &r.printed
	defer func() { r.stdout = stdout }()

	var progress imageProgress
	done := 0
	for batch := range imageBatches(ctx, files, r.model.Preprocess, rows) {
		if err := r.answerBatch(batch); err != nil {
			return err
		}
		done += len(batch.files)
		due := r.display.Due()
		if due || !r.display.IsTerminal() {
			if err := r.flush(stdout); err != nil {
				return err
			}
		}
		if due {
			progress.draw(r.display, "predict", done, len(files))
		}
	}
	if err := r.flush(stdout); err != nil {
		return err
	}
	return ctx.Err()
}

// flush removes the progress bar, and writes the answers so far.
func (r *imageRun) flush(stdout io.Writer) error {
	r.display.Clear()
	_, err := r.printed.WriteTo(stdout)
	return err
}

// answerBatch prints the answer for each file of a batch, or notes why there is none.
func (r *imageRun) answerBatch(b *imageBatch) error {
	shape := slices.Insert(r.model.Preprocess.Shape(), 0, len(b.files))
	outputs, runErr := r.runner.Run(namedTensors{r.signature.Inputs[0].Name: tensor.Of(b.input, shape...)})
	for row, file := range b.files {
		if b.failures[row] != nil {
			r.fail(b.failures[row])
			continue
		}
		answer, err := outputs, runErr
		if err == nil {
			answer, err = finiteRow(outputs, row, len(b.files))
		}
		if err != nil {
			r.fail(fmt.Errorf("%s: %w", file, err))
		} else if err := r.answer(file, answer); err != nil {
			return err
		}
	}
	err := sheet.WriteCSV(&r.table, r.lines)
	r.lines = r.lines[:0]
	return err
}

// finiteRow returns one of some rows of outputs, as if it had run alone, or an error if it is not finite.
func finiteRow(outputs namedTensors, row, rows int) (namedTensors, error) {
	answer := make(namedTensors, len(outputs))
	for name, all := range outputs {
		shape, size := all.Shape(), len(all.Bytes())/rows
		if rows > 1 {
			shape[0] /= rows
		}
		t, err := tensor.FromBytes(all.DType(), shape, all.Bytes()[row*size:][:size])
		if err != nil {
			return nil, err
		}
		values, _ := tensor.Values[float32](t) // nil for any other type
		if !scores.Finite(values) {
			return nil, fmt.Errorf("the model's output %q is not finite", name)
		}
		answer[name] = t
	}
	return answer, nil
}

// answer prints a file's outputs, and keeps them for --outputs and --csv.
func (r *imageRun) answer(file string, outputs namedTensors) error {
	if r.answered == 0 {
		r.first = outputs
		r.addLine(csvHeader(min(max(r.top, 1), r.model.ClassCount())))
	}
	r.answered++
	if r.outputsFile != "" {
		for name, t := range outputs {
			r.values[name] = append(r.values[name], t.Bytes()...)
		}
	}
	if r.model.Kind != models.Classifier {
		r.addLine(csvLine(file, nil))
		return r.printOutputs(file, outputs)
	}
	values, _ := tensor.Values[float32](outputs[r.signature.Outputs[0].Name]) // a classifier has only that
	ranked := rankClasses(&r.model.Info, values, r.top)
	r.addLine(csvLine(file, ranked))
	return r.printClasses(file, ranked, values)
}

func (r *imageRun) addLine(cells []string) {
	if r.csvFile != "" {
		r.lines = append(r.lines, cells)
	}
}

// writeFiles writes --csv and --outputs. If no image was answered, it leaves any earlier files as they are.
func (r *imageRun) writeFiles() error {
	if r.answered == 0 {
		return nil
	}
	if r.csvFile != "" {
		if err := atomicfile.WriteBytes(r.csvFile, r.table.Bytes()); err != nil {
			return err
		}
	}
	if r.outputsFile == "" {
		return nil
	}
	outputs, err := r.joinRows()
	if err != nil {
		return err
	}
	if r.lastFailure != nil && r.csvFile == "" {
		r.display.Printf("warning: %s has rows only for the files that were answered; --csv FILE lists them in order",
			r.outputsFile)
	}
	return writeTensors(r.outputsFile, outputs)
}

// joinRows gives each answer a row of each output. An output that is not one row already gains an axis for that.
func (r *imageRun) joinRows() (namedTensors, error) {
	joined := namedTensors{}
	for name, first := range r.first {
		row := first.Shape()
		if len(row) > 0 && row[0] == 1 {
			row = row[1:]
		}
		t, err := tensor.FromBytes(first.DType(), slices.Insert(row, 0, r.answered), r.values[name])
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
		joined[name] = t
	}
	return joined, nil
}
