package kernel

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// Each case is a line, or a row of blocks, of an image that is 512 pixels wide.
func BenchmarkJPEG(b *testing.B) {
	const width = 512
	r := rand.New(rand.NewPCG(1, 2))
	blocks, quant := coefficients(r, width/8*BlockSize, 5), (*[BlockSize]int16)(coefficients(r, BlockSize, 3))
	y, cb, cr, dst := pixels(r, width), pixels(r, width), pixels(r, width), make([]byte, 8*width)
	for _, side := range []int{8, 4, 2, 1} {
		measure(b, fmt.Sprint("InverseDCT", side), 0, 0, func(s Set) { s.InverseDCT(dst, width, side, blocks, quant) })
	}
	measure(b, "Upsample", 0, 0, func(s Set) { s.Upsample(dst, cb[:width/2], cr, 8, 7) })
	measure(b, "RGB", 0, 0, func(s Set) { s.RGB(dst, y, cb, cr) })
}
