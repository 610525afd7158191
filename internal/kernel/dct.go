package kernel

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
	var rows [8][8]int32
	var line [8]int32
	for x := range 8 {
		for y := range line {
			line[y] = int32(block[8*y+x] * quant[8*y+x])
		}
		inverseLine(&line, side, 11)
		for y, v := range line[:side] {
			rows[y][x] = min(max(v, -1<<15), 1<<15-1)
		}
	}
	for y := range side {
		inverseLine(&rows[y], side, 18)
		pixels := dst[y*stride:][:side]
		for x := range pixels {
			pixels[x] = sample(rows[y][x])
		}
	}
}

// inverseLine replaces eight coefficients by side samples, from which it rounds off some bits.
//
// The weights are those to which the method of Loeffler, Ligtenberg and Moschytz multiplies out, when its factors have
// 13 fractional bits. A reduced transform adds up the samples that it merges, so it has a bit more for each halving.
// Samples at mirrored places have the same sum over the even frequencies, and opposite sums over the odd ones.
func inverseLine(c *[8]int32, side int, bits uint) {
	c0, c1, c2, c3, c4, c5, c6, c7 := c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
	mirror := func(i, j int, even, odd int32, bits uint) {
		even += 1 << (bits - 1)
		c[i], c[j] = (even+odd)>>bits, (even-odd)>>bits
	}
	switch side {
	case 8:
		outer, inner := 10703*c2+4433*c6, 4433*c2-10704*c6
		mirror(0, 7, (c0+c4)<<13+outer, 11363*c1+9633*c3+6437*c5+2260*c7, bits)
		mirror(1, 6, (c0-c4)<<13+inner, 9633*c1-2259*c3-11362*c5-6436*c7, bits)
		mirror(2, 5, (c0-c4)<<13-inner, 6437*c1-11362*c3+2261*c5+9633*c7, bits)
		mirror(3, 4, (c0+c4)<<13-outer, 2260*c1-6436*c3+9633*c5-11363*c7, bits)
	case 4:
		outer := 15137*c2 - 6270*c6
		mirror(0, 3, c0<<14+outer, 20995*c1+7373*c3-4926*c5-4176*c7, bits+1)
		mirror(1, 2, c0<<14-outer, 8697*c1-17799*c3+11893*c5-1730*c7, bits+1)
	case 2:
		mirror(0, 1, c0<<15, 29692*c1-10426*c3+6967*c5-5906*c7, bits+2)
	}
}

// sample returns the byte for a value that is centred on zero.
func sample(x int32) byte { return byte(min(max(x+128, 0), 255)) }
