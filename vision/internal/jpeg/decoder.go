// Package jpeg decodes baseline and progressive JPEG files (ITU-T T.81) to the same pixels as libjpeg-turbo in Pillow.
//
// It first walks the file's markers to find every scan. Then all the scans advance together, a row of MCUs (minimum
// coded units) at a time, so even a progressive picture's coefficients are never held whole.
//
// Every scan is parsed to its end, so whether a file is refused never depends on the box or the scale. Only the wanted
// blocks are transformed and coloured. The end marker may be missing, if every bit of every pixel is there.
package jpeg

import (
	"fmt"
	"image"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A Decoder keeps its memory from one file to the next, and allocates nothing once that is enough.
// Its zero value is ready for use.
type Decoder struct {
	frame
	kernels    kernel.Set
	components []*component
	scans      []*scan
	tables     []*table
}

// Decode writes the pixels of a box to pix, line by line, with a pixel's channels side by side.
// The scale is 1, 2, 4 or 8, and the box lies within the header's Bounds at that scale.
// The pixels are exactly those that the whole picture has there.
func (d *Decoder) Decode(pix, file []byte, box image.Rectangle, scale int) (err error) {
	if d.kernels, err = kernel.Select(); err != nil {
		return err
	}
	if err := d.read(file); err != nil {
		return err
	}
	scaleOK := scale > 0 && blockSide%scale == 0
	if !scaleOK || box.Empty() || !box.In(d.Bounds(scale)) || len(pix) != box.Dx()*box.Dy()*d.Channels {
		return fmt.Errorf("%d bytes are not the box %v of a picture of %d×%d at a scale of 1/%d",
			len(pix), box, d.Width, d.Height, scale)
	}

	defer d.forget()
	for _, l := range d.layouts[:d.count] {
		extend(&d.components).reset(l)
	}
	if err := d.readScans(file); err != nil {
		return err
	}
	return d.decodeRows(pix, box, scale)
}

// forget lets go of the file, and keeps the decoder's own memory.
func (d *Decoder) forget() {
	for _, s := range d.scans {
		s.data, s.rest = nil, nil
	}
	d.components, d.scans, d.tables = d.components[:0], d.scans[:0], d.tables[:0]
}

// decodeRows runs the scans, and writes each line of the box as soon as its samples are known.
func (d *Decoder) decodeRows(pix []byte, box image.Rectangle, scale int) error {
	var wanted image.Rectangle // in MCUs
	for _, c := range d.components {
		c.prepare(&d.frame, box, scale)
		wanted = wanted.Union(cover(c.wanted, c.sampling))
	}
	smooth := d.needsSmoothing()
	if smooth {
		if err := d.gatherDC(); err != nil {
			return err
		}
	}
	for _, s := range d.scans {
		s.rewind(wanted)
	}

	y, rowHeight := box.Min.Y, d.sampling.Y*blockSide/scale
	for row := range d.mcus.Y {
		if err := d.decodeRow(row); err != nil {
			return err
		}
		if row < wanted.Min.Y || row >= wanted.Max.Y {
			continue
		}
		for _, c := range d.components {
			if smooth {
				c.smoothRow(row, d.mcus.Y)
			}
			c.transformRow(d.kernels, row)
		}
		end := box.Max.Y
		if row+1 < wanted.Max.Y {
			end = min(end, (row+1)*rowHeight-1) // a row's last line may be interpolated with the next row's first
		}
		for ; y < end; y++ {
			d.writeLine(pix, box, y)
		}
	}
	return nil
}

// decodeRow gathers from every scan the coefficients of a row of MCUs.
func (d *Decoder) decodeRow(row int) error {
	for _, c := range d.components {
		c.beginRow(row)
	}
	for _, s := range d.scans {
		if err := s.decodeRow(row); err != nil {
			return err
		}
	}
	return nil
}

func (d *Decoder) writeLine(pix []byte, box image.Rectangle, y int) {
	var lines [maxComponents][]byte
	for i, c := range d.components {
		lines[i] = c.pixelLine(d.kernels, box, y)
	}
	stride := box.Dx() * d.Channels
	d.space.convert(d.kernels, pix[(y-box.Min.Y)*stride:][:stride], &lines)
}
