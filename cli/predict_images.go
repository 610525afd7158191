package cli

// This file has gaggle predict for image files.

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/sheet"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxImageFile is the most bytes that predict reads of a file.
const maxImageFile = 512 << 20

// An imageRun answers files one by one, and gathers what is to be written at the end.
type imageRun struct {
	*predictCommand
	runner *nn.Runner

	lines   [][]string     // for --csv
	answers []namedTensors // for --outputs

	// Main reports the error that is returned. So that none is reported twice, each waits here until the next one.
	lastFailure error
}

func (c *predictCommand) runImages(ctx context.Context, paths []string) error {
	runner, err := c.model.Net.Runner(nn.PlanConfig{Threads: c.threads})
	if err != nil {
		return err
	}
	defer runner.Close()

	r := &imageRun{predictCommand: c, runner: runner}
	for _, path := range paths {
		files, err := imagesAt(path)
		if err != nil {
			r.fail(err)
		}
		for _, file := range files {
			if err := r.answer(ctx, file); err != nil {
				return err
			}
		}
	}
	if err := r.writeFiles(); err != nil {
		r.fail(err)
	}
	return r.lastFailure
}

func (r *imageRun) fail(err error) {
	if r.lastFailure != nil {
		r.display.Printf("gaggle: %v", r.lastFailure)
	}
	r.lastFailure = err
}

// imagesAt returns the images in a folder, or any other path as it is.
func imagesAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return folder.Images(path)
	}
	return []string{path}, nil
}

// answer prints the answer for a file, or notes why there is none. It returns an error that must end the command.
func (r *imageRun) answer(ctx context.Context, file string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	image, err := readImage(file)
	if err != nil {
		r.fail(err)
		return nil
	}
	outputs, err := r.outputsFor(image)
	if err != nil {
		r.fail(fmt.Errorf("%s: %w", file, err))
		return nil
	}

	if r.outputsFile != "" {
		r.answers = append(r.answers, outputs)
	}
	if r.model.Kind != models.Classifier {
		if r.csvFile != "" {
			r.lines = append(r.lines, csvLine(file, nil))
		}
		return r.printOutputs(file, outputs)
	}
	values := r.scoresIn(outputs)
	ranked := rankClasses(&r.model.Info, values, r.top)
	if r.csvFile != "" {
		r.lines = append(r.lines, csvLine(file, ranked))
	}
	return r.printClasses(file, ranked, values)
}

func (r *imageRun) outputsFor(image *vision.Image) (namedTensors, error) {
	inputs, err := r.model.Inputs(image)
	if err != nil {
		return nil, err
	}
	outputs, err := r.runner.Run(inputs)
	if err != nil {
		return nil, err
	}
	for name, t := range outputs {
		values, _ := tensor.Values[float32](t) // nil for any other type
		if !scores.Finite(values) {
			return nil, fmt.Errorf("the model's output %q is not finite", name)
		}
	}
	return outputs, nil
}

// scoresIn returns a classifier's one output.
func (r *imageRun) scoresIn(outputs namedTensors) []float32 {
	values, _ := tensor.Values[float32](outputs[r.model.Net.Signature().Outputs[0].Name])
	return values
}

// writeFiles writes --csv and --outputs. If no image was answered, it leaves any earlier files as they are.
func (r *imageRun) writeFiles() error {
	if r.lines != nil {
		rows := slices.Insert(r.lines, 0, csvHeader(min(max(r.top, 1), r.model.Architecture.Classes)))
		err := atomicfile.Write(r.csvFile, func(w io.Writer) error { return sheet.WriteCSV(w, rows) })
		if err != nil {
			return err
		}
	}
	if r.answers == nil {
		return nil
	}
	outputs, err := joinRows(r.answers)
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
func joinRows(answers []namedTensors) (namedTensors, error) {
	joined := namedTensors{}
	for name, first := range answers[0] {
		data := make([]byte, 0, len(answers)*len(first.Bytes()))
		for _, answer := range answers {
			data = append(data, answer[name].Bytes()...)
		}
		row := first.Shape()
		if len(row) > 0 && row[0] == 1 {
			row = row[1:]
		}
		t, err := tensor.FromBytes(first.DType(), slices.Insert(row, 0, len(answers)), data)
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", name, err)
		}
		joined[name] = t
	}
	return joined, nil
}

func readImage(file string) (*vision.Image, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxImageFile+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxImageFile {
		return nil, fmt.Errorf("%s: an image file may take up to %d MiB", file, maxImageFile>>20)
	}

	var image vision.Image
	if err := vision.Decode(&image, content); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return &image, nil
}
