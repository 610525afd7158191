package kernel

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

// coefficients returns n numbers of so many bits, with the extremes among them.
func coefficients(r *rand.Rand, n, bits int) []int16 {
	x, limit := make([]int16, n), 1<<(bits-1)
	for i := range x {
		x[i] = int16(min(max(r.IntN(3*limit)-3*limit/2, -limit), limit-1))
	}
	return x
}

func TestInverseDCTIsTheSameOnAnyInput(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		n, side := 1+r.IntN(11), 1<<r.IntN(4)
		stride := n*side + r.IntN(4)
		blocks := guarded(t, coefficients(r, n*BlockSize, 2+r.IntN(15)))
		if r.IntN(2) == 0 { // as in a photo
			for i := range blocks {
				blocks[i] *= int16(r.IntN(8) / 7)
			}
		}
		quant := (*[BlockSize]int16)(guarded(t, coefficients(r, BlockSize, []int{1, 3, 16}[r.IntN(3)])))
		want := pixels(r, (side-1)*stride+n*side)
		got := guarded(t, want)
		s.InverseDCT(got, stride, side, blocks, quant)
		Portable.InverseDCT(want, stride, side, blocks, quant)
		if !bytes.Equal(got, want) {
			t.Fatalf("%d blocks at a side of %d: got %v, want %v", n, side, got, want)
		}
	})
}

// A pixel at a reduced scale is the mean of those that it stands for.
func TestInverseDCTFollowsItsDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 40 {
		side, block, quant := 1<<(i%4), coefficients(r, BlockSize, 5), coefficients(r, BlockSize, 3)
		wave := func(frequency, x int) (mean float64) {
			for merged := range 8 / side {
				mean += math.Cos(float64((2*(x*8/side+merged)+1)*frequency)*math.Pi/16) * float64(side) / 8
			}
			if frequency == 0 {
				return mean / math.Sqrt(8)
			}
			return mean / 2
		}
		got := make([]byte, side*side)
		Portable.InverseDCT(got, side, side, block, (*[BlockSize]int16)(quant))
		for p, pixel := range got {
			want := 128.0
			for k := range block {
				want += float64(block[k]*quant[k]) * wave(k/8, p/side) * wave(k%8, p%side)
			}
			if math.Abs(float64(pixel)-min(max(want, 0), 255)) > 0.7 {
				t.Fatalf("pixel %d at a side of %d is %d, want %.2f", p, side, pixel, want)
			}
		}
	}
}
