package kernel

import "math"

// BlockSize is the number of coefficients in a block of a JPEG image: eight rows of eight.
const BlockSize = 64

// InverseDCT turns a run of JPEG blocks into pixels, as libjpeg's exact integer transforms do. Each block is multiplied
// by quant, both row by row, and becomes a square with a side of 8 pixels, or of 4, 2 or 1 at a reduced scale.
// The squares lie from left to right in dst, whose lines are stride bytes apart.
//
// Only a damaged file overflows. Then products with quant wrap at 16 bits, sums wrap at 32, and results saturate.
func (s Set) InverseDCT(dst []byte, stride, side int, blocks []int16, quant *[BlockSize]int16) {
	n := len(blocks) / BlockSize
	if n == 0 {
		return
	}
	_ = dst[(side-1)*stride+n*side-1]
	const rowBytes = 16 // a vector holds a row of each of a few blocks
	if s = s.filledBy(n * rowBytes); s > Portable && (side == 8 || side == 4 || side == 2) {
		s.inverseDCT(&dst[0], stride, side, &blocks[0], &quant[0], n)
		return
	}
	for i := range n {
		block := (*[BlockSize]int16)(blocks[i*BlockSize:])
		if side == 1 {
			dst[i] = sample((int32(block[0]*quant[0]) + 4) >> 3)
		} else {
			inverseBlock(dst[i*side:], stride, side, block, quant)
		}
	}
}

// inverseBlock transforms the columns of a block, keeping two fractional bits, and then its rows.
func inverseBlock(dst []byte, stride, side int, block, quant *[BlockSize]int16) {
	var columns [8][8]int32
	for x := range columns {
		if block[x]|block[8+x]|block[16+x]|block[24+x]|block[32+x]|block[40+x]|block[48+x]|block[56+x] == 0 {
			continue // as most columns of a photo are
		}
		at := func(y int) int32 { return int32(block[8*y+x] * quant[8*y+x]) }
		inverseLine(&columns[x], side, 11, at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7))
		for y, v := range columns[x][:side] {
			columns[x][y] = min(max(v, math.MinInt16), math.MaxInt16)
		}
	}
	var row [8]int32
	for y := range row[:side] {
		at := func(x int) int32 { return columns[x][y] }
		inverseLine(&row, side, 18, at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7))
		pixels := dst[y*stride:][:side]
		for x, v := range row[:side] {
			pixels[x] = sample(v)
		}
	}
}

// inverseLine turns eight coefficients into side samples, from which it rounds off some bits.
//
// The weights are those to which the method of Loeffler, Ligtenberg and Moschytz multiplies out, when its factors have
// 13 fractional bits. A reduced transform adds up the samples that it merges, so it has a bit more for each halving.
// Samples at mirrored places have the same sum over the even frequencies, and opposite sums over the odd ones.
func inverseLine(dst *[8]int32, side int, bits uint, c0, c1, c2, c3, c4, c5, c6, c7 int32) {
	switch side {
	case 8:
		outer, inner := 10703*c2+4433*c6, 4433*c2-10704*c6
		dst[0], dst[7] = mirrored((c0+c4)<<13+outer, 11363*c1+9633*c3+6437*c5+2260*c7, bits)
		dst[1], dst[6] = mirrored((c0-c4)<<13+inner, 9633*c1-2259*c3-11362*c5-6436*c7, bits)
		dst[2], dst[5] = mirrored((c0-c4)<<13-inner, 6437*c1-11362*c3+2261*c5+9633*c7, bits)
		dst[3], dst[4] = mirrored((c0+c4)<<13-outer, 2260*c1-6436*c3+9633*c5-11363*c7, bits)
	case 4:
		outer := 15137*c2 - 6270*c6
		dst[0], dst[3] = mirrored(c0<<14+outer, 20995*c1+7373*c3-4926*c5-4176*c7, bits+1)
		dst[1], dst[2] = mirrored(c0<<14-outer, 8697*c1-17799*c3+11893*c5-1730*c7, bits+1)
	case 2:
		dst[0], dst[1] = mirrored(c0<<15, 29692*c1-10426*c3+6967*c5-5906*c7, bits+2)
	}
}

// mirrored returns a sum and a difference, with some bits rounded off.
func mirrored(even, odd int32, bits uint) (first, last int32) {
	bits &= 31 // spares each shift a check
	even += 1 << bits >> 1
	return (even + odd) >> bits, (even - odd) >> bits
}

// sample returns the byte for a value that is centred on zero.
func sample(x int32) byte { return byte(min(max(x+128, 0), 255)) }
