package jpeg

import (
	"bytes"
	"image"
)

const (
	blockSide     = 8
	maxComponents = 4
	maxSampling   = 4
)

// A Header describes a file's picture.
type Header struct {
	Width, Height int
	Channels      int // 1 for grey, and else 3 for RGB
}

// ReadHeader reads a file as far as its first scan. It refuses a size that the file is too short to hold.
func ReadHeader(file []byte) (Header, error) {
	var f frame
	err := f.read(file)
	return f.Header, err
}

// Bounds returns the box of the whole picture at 1/scale of its size. Sides are rounded up.
func (h Header) Bounds(scale int) image.Rectangle {
	return image.Rect(0, 0, ceilDiv(h.Width, scale), ceilDiv(h.Height, scale))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

type colourSpace int

const (
	grey colourSpace = iota
	yCbCr
	rgb
	cmyk
	ycck
)

// A frame is what a file says before its first scan, apart from tables.
type frame struct {
	Header
	progressive bool
	space       colourSpace
	sampling    image.Point // the components' greatest, which is the size of an MCU in blocks of pixels
	mcus        image.Point // across and down
	count       int         // of components
	layouts     [maxComponents]layout
}

// A layout is the frame's description of one component.
type layout struct {
	id       byte
	quantID  int
	sampling image.Point // its blocks in an MCU
	blocks   image.Point // those that hold part of the picture; more may pad the last MCUs
}

// noAdobe stands for the colour transform of a file that lacks Adobe's segment.
const noAdobe = -1

func (f *frame) read(file []byte) error {
	*f = frame{}
	jfif, transform := false, noAdobe
	for rest := file; ; {
		code, content, after, err := nextSegment(rest)
		rest = after
		switch {
		case err != nil:
		case code == markerAPP0 && len(content) >= 14 && bytes.HasPrefix(content, []byte("JFIF\x00")):
			jfif = true
		case code == markerAPP14 && len(content) >= 12 && bytes.HasPrefix(content, []byte("Adobe")):
			transform = int(content[11])
		case isFrame(code):
			err = f.readSegment(code, content)
		case code == markerSOS || code == markerEOI:
			f.space = f.colourSpace(jfif, transform)
			return f.checkLength(len(rest))
		}
		if err != nil {
			return err
		}
	}
}

func isFrame(code byte) bool {
	return markerSOF0 <= code && code <= markerSOF15 && code != markerDHT && code != markerDAC
}

// readSegment reads the frame header: precision, height, width, and three bytes for each of a number of components.
func (f *frame) readSegment(code byte, b []byte) error {
	switch {
	case code > markerSOF2:
		return errProcess
	case f.count > 0 || len(b) < 6 || len(b) != 6+3*int(b[5]) || uint16At(b[3:]) == 0:
		return errFrame
	case b[0] != 8:
		return errPrecision
	case uint16At(b[1:]) == 0:
		return errLateHeight
	case b[5] != 1 && b[5] != 3 && b[5] != 4:
		return errComponents
	}
	f.progressive, f.count = code == markerSOF2, int(b[5])
	f.Header = Header{Width: uint16At(b[3:]), Height: uint16At(b[1:]), Channels: min(f.count, 3)}

	for i := range f.count {
		entry := b[6+3*i:]
		h, v := nibbles(entry[1])
		if min(h, v) < 1 || max(h, v) > maxSampling {
			return errFrame
		}
		if f.count == 1 {
			h, v = 1, 1 // factors are only relative
		}
		f.layouts[i] = layout{id: entry[0], quantID: int(entry[2]), sampling: image.Pt(h, v)}
		f.sampling = image.Pt(max(f.sampling.X, h), max(f.sampling.Y, v))
	}

	mcu := f.sampling.Mul(blockSide)
	f.mcus = image.Pt(ceilDiv(f.Width, mcu.X), ceilDiv(f.Height, mcu.Y))
	for i := range f.count {
		l := &f.layouts[i]
		if f.sampling.X%l.sampling.X != 0 || f.sampling.Y%l.sampling.Y != 0 {
			return errFractional
		}
		l.blocks = image.Pt(ceilDiv(f.Width*l.sampling.X, mcu.X), ceilDiv(f.Height*l.sampling.Y, mcu.Y))
	}
	return nil
}

// colourSpace guesses as libjpeg does, since T.81 does not say what the components mean.
func (f *frame) colourSpace(jfif bool, transform int) colourSpace {
	ids := [3]byte{f.layouts[0].id, f.layouts[1].id, f.layouts[2].id}
	switch {
	case f.count == 1:
		return grey
	case f.count == 4 && transform > 0:
		return ycck
	case f.count == 4:
		return cmyk
	case !jfif && (transform == 0 || transform == noAdobe && string(ids[:]) == "RGB"):
		return rgb
	}
	return yCbCr
}

// checkLength checks that there is a frame, and that the bytes left for its scans give each block at least a bit.
// So a false header can ask for no more memory and time than a true one in a file of that length.
func (f *frame) checkLength(length int) error {
	if f.count == 0 {
		return errFrame
	}
	blocks := 0
	for _, l := range f.layouts {
		blocks += l.blocks.X * l.blocks.Y
	}
	if ceilDiv(blocks, 8) > length {
		return errTooFewBits
	}
	return nil
}
