package jpeg

import "github.com/gaggle-ml/gaggle/internal/kernel"

// convert turns a line of each component into a line of grey or RGB pixels.
func (space colourSpace) convert(kernels kernel.Set, dst []byte, lines *[maxComponents][]byte) {
	switch space {
	case grey:
		copy(dst, lines[0])
	case yCbCr, ycck:
		kernels.RGB(dst, lines[0], lines[1], lines[2])
	case rgb, cmyk:
		for channel, line := range lines[:3] {
			for x, value := range line {
				dst[3*x+channel] = value
			}
		}
	}
	if space == cmyk || space == ycck {
		addBlack(dst, lines[3], space == cmyk)
	}
}

// addBlack turns cyan, magenta and yellow inks into RGB, as Pillow does, without a colour profile.
// By Adobe's custom a file holds black inverted, and the other inks too unless it is YCCK.
func addBlack(pixels, black []byte, inverted bool) {
	for i, ink := range pixels {
		if inverted {
			ink = 255 - ink
		}
		light := uint(black[i/3])
		pixels[i] = byte(light - (uint(ink)*light+127)/255)
	}
}
