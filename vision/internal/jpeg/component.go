package jpeg

import (
	"image"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// unsent stands for the missing bits of a coefficient that no scan holds.
const unsent = -1

// A component is one plane of the picture. It holds a single row of MCUs, as coefficients and then as samples.
type component struct {
	layout
	quant       block
	missingBits [kernel.BlockSize]int8 // how many low bits of each coefficient the scans leave out, in zigzag order

	side        int             // of a block in samples, at the chosen scale
	size        image.Point     // of the plane in samples
	stretch     image.Point     // pixels for each sample
	interpolate bool            // between samples, rather than repeat them
	samples     image.Rectangle // those that the box needs
	wanted      image.Rectangle // the blocks that hold them

	stride       int // blocks in a line, with the padding
	coefficients []int16
	nonzero      []uint64 // for each block of a progressive file, the set of its AC coefficients that are not zero
	allDC        []int16  // the whole picture's, only for smoothing
	plane        []byte   // the last line of the row before, and then this row's lines
	top          int      // the number of this row's first line
	upsampled    []byte
}

func (c *component) reset(l layout) {
	c.layout = l
	for k := range c.missingBits {
		c.missingBits[k] = unsent
	}
}

func (c *component) isBlank() bool { return c.missingBits[0] == unsent }

func (c *component) block(i int) *block { return (*block)(c.coefficients[i*kernel.BlockSize:]) }

// prepare chooses, by libjpeg's rules, how the component becomes the pixels of a box, and makes room for that.
func (c *component) prepare(f *frame, box image.Rectangle, scale int) {
	// At a reduced scale, a larger transform takes the place of upsampling where it can.
	c.side = blockSide / scale
	c.stretch = image.Pt(f.sampling.X/c.sampling.X, f.sampling.Y/c.sampling.Y)
	for c.side < blockSide && c.stretch.X%2 == 0 && c.stretch.Y%2 == 0 {
		c.side, c.stretch = 2*c.side, c.stretch.Div(2)
	}
	c.size = cover(f.Bounds(scale), c.stretch).Max

	doubled := max(c.stretch.X, c.stretch.Y) == 2
	c.interpolate = doubled && scale < blockSide && (c.stretch.X == 1 || c.size.X > 2)
	if c.interpolate {
		reach := c.stretch.Sub(image.Pt(1, 1))
		box = image.Rectangle{Min: box.Min.Sub(reach), Max: box.Max.Add(reach)}
	}
	c.samples = cover(box, c.stretch).Intersect(image.Rectangle{Max: c.size})
	c.wanted = cover(c.samples, image.Pt(c.side, c.side))

	c.stride = f.mcus.X * c.sampling.X
	c.coefficients = reuse(c.coefficients, c.sampling.Y*c.stride*kernel.BlockSize)
	c.nonzero = reuse(c.nonzero, c.sampling.Y*c.stride)
	c.plane = reuse(c.plane, (1+c.sampling.Y*c.side)*c.stride*c.side)
	c.upsampled = reuse(c.upsampled, c.samples.Dx()*c.stretch.X)
}

// cover returns the cells that a box touches, in a grid of cells of some size.
func cover(box image.Rectangle, cell image.Point) image.Rectangle {
	return image.Rect(box.Min.X/cell.X, box.Min.Y/cell.Y, ceilDiv(box.Max.X, cell.X), ceilDiv(box.Max.Y, cell.Y))
}

// reuse returns n elements of undefined content, in the memory of s if they fit.
func reuse[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// wantedLines returns the range of the wanted lines of blocks that lie in a row of MCUs.
func (c *component) wantedLines(row int) (from, to int) {
	return max(row*c.sampling.Y, c.wanted.Min.Y), min((row+1)*c.sampling.Y, c.wanted.Max.Y)
}

// wantedBlocks returns the coefficients of the wanted blocks in a line of the current row.
func (c *component) wantedBlocks(y int) []int16 {
	first := y%c.sampling.Y*c.stride + c.wanted.Min.X
	return c.coefficients[first*kernel.BlockSize:][:c.wanted.Dx()*kernel.BlockSize]
}

// beginRow empties the wanted blocks. The others may hold anything.
func (c *component) beginRow(row int) {
	clear(c.nonzero)
	for y, end := c.wantedLines(row); y < end; y++ {
		clear(c.wantedBlocks(y))
	}
}

// transformRow turns the wanted blocks into samples.
func (c *component) transformRow(kernels kernel.Set, row int) {
	width, height := c.stride*c.side, c.sampling.Y*c.side
	copy(c.plane, c.plane[height*width:])
	c.top = row * height
	for y, end := c.wantedLines(row); y < end; y++ {
		dst := c.plane[(1+y*c.side-c.top)*width+c.wanted.Min.X*c.side:]
		kernels.InverseDCT(dst, width, c.side, c.wantedBlocks(y), &c.quant)
	}
}

// sampleLine returns the needed samples of a line of the plane.
func (c *component) sampleLine(y int) []byte {
	return c.plane[(1+y-c.top)*c.stride*c.side:][c.samples.Min.X:c.samples.Max.X]
}

// pixelLine returns the component's value for each pixel in line y of the box.
func (c *component) pixelLine(kernels kernel.Set, box image.Rectangle, y int) []byte {
	near, line := c.sampleLine(y/c.stretch.Y), c.upsampled

	// The small numbers are libjpeg's biases for rounding, which alternate between even and odd columns or lines.
	switch {
	case c.interpolate && c.stretch.Y == 1:
		kernels.Upsample(line, near, near, 4, 8) // mixing near with itself doubles only the width
	case c.interpolate:
		far := c.sampleLine(min(max(y/2-1+2*(y%2), 0), c.size.Y-1))
		if c.stretch.X == 1 {
			kernels.UpsampleHeight(line, near, far, uint16(1+y%2))
		} else {
			kernels.Upsample(line, near, far, 8, 7)
		}
	case c.stretch.X == 1:
		line = near
	default:
		for first := range c.stretch.X {
			for i, sample := range near {
				line[first+i*c.stretch.X] = sample
			}
		}
	}
	return line[box.Min.X-c.samples.Min.X*c.stretch.X:][:box.Dx()]
}
