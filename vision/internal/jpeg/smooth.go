package jpeg

import (
	"image"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A progressive file may end without all the bits of its lowest frequencies. Then they are estimated from the DC
// coefficients around each block (T.81, K.8), with libjpeg-turbo's weights, so that the edges of blocks show less.

// A stencil weighs the DC coefficients of 5×5 blocks, in 256ths.
type stencil [5][5]int64

// stencils estimate the first coefficients in zigzag order.
var stencils = [...]stencil{
	1: {2: {-7, 50, 0, -50, 7}},
	2: {{2: -7}, {2: 50}, {}, {2: -50}, {2: 7}},
	3: {{2: -1}, {2: 13}, {2: -24}, {2: 13}, {2: -1}},
	4: {{0, -1, 0, 1, 0}, {-1, 10, 0, -10, 1}, {}, {1, -10, 0, 10, -1}, {0, 1, 0, -1, 0}},
	5: {2: {-1, 13, -24, 13, -1}},
}

// blurStencils take their place if the file holds nothing of those AC coefficients. They change DC too.
var blurStencils = [...]stencil{
	{{-2, -6, -8, -6, -2}, {-6, 6, 42, 6, -6}, {-8, 42, 152, 42, -8}, {-6, 6, 42, 6, -6}, {-2, -6, -8, -6, -2}},
	{{-1, -1, 0, 1, 1}, {-3, 13, 0, -13, 3}, {-3, 38, 0, -38, 3}, {-3, 13, 0, -13, 3}, {-1, -1, 0, 1, 1}},
	{{-1, -3, -3, -3, -1}, {-1, 13, 38, 13, -1}, {}, {1, -13, -38, -13, 1}, {1, 3, 3, 3, 1}},
	{{2: 1}, {0, 2, 7, 2, 0}, {0, -5, -14, -5, 0}, {0, 2, 7, 2, 0}, {2: 1}},
	{{-1, 0, 0, 0, 1}, {0, 9, 0, -9, 0}, {}, {0, -9, 0, 9, 0}, {1, 0, 0, 0, -1}},
	{{}, {0, 2, -5, 2, 0}, {1, 7, -14, 7, 1}, {0, 2, -5, 2, 0}, {}},
	{{}, {0, 1, 0, -1, 0}, {0, 2, 0, -2, 0}, {0, 1, 0, -1, 0}, {}},
	{{}, {0, 1, -3, 1, 0}, {}, {0, -1, 3, -1, 0}, {}},
	{{}, {0, 1, 0, -1, 0}, {0, -3, 0, 3, 0}, {0, 1, 0, -1, 0}, {}},
	{{}, {0, 1, 2, 1, 0}, {}, {0, -1, -2, -1, 0}, {}},
}

func (d *Decoder) needsSmoothing() (needed bool) {
	for _, c := range d.components {
		for k := range blurStencils {
			if c.quant[naturalOrder[k]] == 0 {
				return false
			}
			needed = needed || k > 0 && c.missingBits[k] != 0
		}
	}
	return needed
}

// gatherDC runs the DC scans ahead of the others, since smoothing looks at rows that are yet to come.
func (d *Decoder) gatherDC() error {
	for _, s := range d.scans {
		s.rewind(image.Rectangle{})
	}
	for _, c := range d.components {
		c.allDC = c.allDC[:0]
	}
	for row := range d.mcus.Y {
		for _, c := range d.components {
			clear(c.coefficients)
		}
		for _, s := range d.scans {
			if s.first > 0 {
				continue
			}
			if err := s.decodeRow(row); err != nil {
				return err
			}
		}
		for _, c := range d.components {
			for i := 0; i < len(c.coefficients); i += kernel.BlockSize {
				c.allDC = append(c.allDC, c.coefficients[i])
			}
		}
	}
	return nil
}

// smoothRow estimates what the wanted blocks lack, in one of a number of rows of MCUs.
func (c *component) smoothRow(row, rows int) {
	chosen, first := blurStencils[:], 0
	for _, missing := range c.missingBits[1:len(blurStencils)] {
		if missing != unsent {
			chosen, first = stencils[:], 1
		}
	}
	for y, end := c.wantedLines(row); y < end; y++ {
		// To find the picture's top and bottom, libjpeg-turbo takes every row to have as many lines as this one.
		lines, line := min(c.sampling.Y, c.blocks.Y-row*c.sampling.Y), y%c.sampling.Y
		above := row*lines + line
		within := image.Rect(0, y-above, c.blocks.X, y-above+rows*lines)

		for x := c.wanted.Min.X; x < c.wanted.Max.X; x++ {
			around, b := c.dcAround(x, y, within), c.block(line*c.stride+x)
			for k := first; k < len(chosen); k++ {
				if at := naturalOrder[k]; k == 0 || c.missingBits[k] != 0 && b[at] == 0 {
					b[at] = c.estimate(k, &chosen[k], &around)
				}
			}
		}
	}
}

// dcAround returns the DC coefficients around a block. The edges of a rectangle of blocks stand for what lies beyond.
func (c *component) dcAround(x, y int, within image.Rectangle) (around stencil) {
	for i := range around {
		line := c.allDC[min(max(y+i-2, within.Min.Y), within.Max.Y-1)*c.stride:]
		for j := range around[i] {
			around[i][j] = int64(line[min(max(x+j-2, within.Min.X), within.Max.X-1)])
		}
	}
	return around
}

// estimate returns the quantized coefficient k. An AC coefficient's stays within the bits that are missing.
func (c *component) estimate(k int, weights, around *stencil) int16 {
	var sum int64
	for i := range weights {
		for j, weight := range weights[i] {
			sum += weight * around[i][j]
		}
	}
	sum *= int64(uint16(c.quant[0]))
	step := 256 * int64(uint16(c.quant[naturalOrder[k]]))
	magnitude := (max(sum, -sum) + step/2) / step
	if missing := c.missingBits[k]; k > 0 && missing > 0 {
		magnitude = min(magnitude, 1<<missing-1)
	}
	if sum < 0 {
		return int16(-magnitude)
	}
	return int16(magnitude)
}
