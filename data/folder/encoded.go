package folder

import (
	"bytes"
	"context"

	"github.com/gaggle-ml/gaggle/data"
)

// Encoded returns the samples with their images as files: see [data.EncodedOf].
func (d *Dataset) Encoded() data.Dataset[data.Encoded] { return encoded{d} }

type encoded struct{ of *Dataset }

func (e encoded) Len() int { return e.of.Len() }

func (e encoded) Read(ctx context.Context, i int, dst *data.Encoded) error {
	content := bytes.NewBuffer(dst.File)
	if err := e.of.readFile(ctx, i, content); err != nil {
		return err
	}
	*dst = data.Encoded{File: content.Bytes(), Label: e.of.Class(i)}
	return nil
}
