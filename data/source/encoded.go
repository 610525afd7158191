package source

import "github.com/gaggle-ml/gaggle/data"

// Encoded returns the samples with their images as files, or nil if they are stored as pixels: see [data.EncodedOf].
func (d *Dataset) Encoded() data.Dataset[data.Encoded] { return data.EncodedOf(d.examples) }
