package models

// This file opens a model that is one file.

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/modelfile"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/tensor/torch"
	"github.com/gaggle-ml/gaggle/vision"
)

// openFile makes a model of an ONNX file or a bare state dict.
func openFile(path string, c *OpenConfig) (*Model, error) {
	format, err := fileFormat(path)
	if err != nil {
		return nil, err
	}
	if format == ".onnx" {
		return openONNX(path, nil, c)
	}
	weights, err := readStateDict(path)
	if err != nil {
		return nil, err
	}
	m, err := c.fromStateDict(weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// fromStateDict makes a built-in model, with the preprocessing and the labels that c gives.
func (c *OpenConfig) fromStateDict(weights map[string]tensor.Tensor) (*Model, error) {
	m, file, err := c.fromCheckpoint(weights)
	if err != nil {
		return nil, err
	}
	p, err := m.Preprocess.With(c.Preprocess)
	if err != nil {
		return nil, err
	}
	if p.Crop != m.Preprocess.Crop {
		m, err = m.WithPreprocess(p)
		if err != nil {
			return nil, err
		}
	}
	m.Preprocess = p
	m.setLabels(c.Labels)
	if err := m.check(); err != nil {
		return nil, err
	}
	if err := file.report(m, c); err != nil {
		return nil, err
	}
	c.noticeAssumed(p)
	return m, nil
}

// noticeAssumed tells of the parts of a model's preprocessing that neither its file nor c gave.
func (c *OpenConfig) noticeAssumed(p vision.Preprocess) {
	var assumed []string
	if c.Preprocess.Resize == 0 {
		assumed = append(assumed, fmt.Sprint("resize to ", max(p.Resize, p.Crop)))
	}
	if p.Bicubic && !c.Preprocess.Bicubic {
		assumed = append(assumed, "the bicubic filter")
	}
	if c.Preprocess.Crop == 0 {
		assumed = append(assumed, fmt.Sprint("crop to ", p.Crop))
	}
	if len(c.Preprocess.Mean) == 0 {
		assumed = append(assumed, fmt.Sprint("mean ", p.Mean))
	}
	if len(c.Preprocess.Std) == 0 {
		assumed = append(assumed, fmt.Sprint("std ", p.Std))
	}
	if len(assumed) > 0 {
		c.noticef("%s: %s.", modelfile.Assumed, strings.Join(assumed, ", "))
	}
}

// readStateDict reads a file that torch.save wrote, or a safetensors file.
func readStateDict(path string) (map[string]tensor.Tensor, error) {
	format, err := fileFormat(path)
	if err != nil {
		return nil, err
	}
	if format == ".safetensors" {
		weights, err := safetensors.ReadFile(path)
		return torch.TrimPrefixes(weights), err
	}
	return torch.ReadFile(path)
}

// fileFormat returns ".safetensors", ".onnx" or else ".pt", by a file's content. A damaged one goes by its extension.
func fileFormat(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	head := make([]byte, 32)
	_, _ = io.ReadFull(f, head) // the reader of the format reports a file that is short

	switch {
	case string(head[4:9]) == "\x00\x00\x00\x00{": // the top of the header's size, and then JSON
		return ".safetensors", nil
	case string(head[:2]) == "PK" || head[0] == 0x80: // a zip or a pickle
		return ".pt", nil
	case hasExtension(path, ".safetensors"):
		return ".safetensors", nil
	case hasExtension(path, ".onnx"), head[0] == 0x08 && head[1] < 0x40: // field 1, with a small version number
		return ".onnx", nil
	case vision.IsImage(head):
		return "", fmt.Errorf("%s is an image, and not a model", path)
	}
	return ".pt", nil
}

func hasExtension(path, extension string) bool {
	return strings.EqualFold(filepath.Ext(path), extension)
}
