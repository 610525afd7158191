package main

import (
	"context"

	"github.com/gaggle-ml/gaggle/data"
)

const classes = 3

// bands is a dataset of that many noisy 40×32 colour images. The place and colour of a bright band give the class.
type bands int

func (b bands) Len() int { return int(b) }

func (bands) Read(_ context.Context, row int, dst *data.Example) error {
	const width, height = 40, 32
	dst.Label = row % classes
	dst.Image.Reset(width, height, 3)
	state := uint32(row)*2654435761 + 1
	for i := range dst.Image.Pix {
		state = state*1664525 + 1013904223
		value := byte(state >> 26)
		if y, channel := i/(3*width), i%3; y*classes/height == dst.Label && channel != dst.Label {
			value += 160
		}
		dst.Image.Pix[i] = value
	}
	return nil
}
