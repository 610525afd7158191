package vision

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"math"
	"regexp"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
)

// A Netpbm file begins with P1 to P6: a bitmap, grey and colour as plain text, and then the same three in binary.
// Its width, its height and, but for a bitmap, its greatest value follow as text.
var netpbmStart = regexp.MustCompile(`^P[1-6]\s[\s#0-9]`)

func isNetpbm(head []byte) bool { return imagefile.HasMagic(head, "P") && netpbmStart.Match(head) }

// A netpbmReader reads the samples of one file.
type netpbmReader struct {
	*bufio.Reader
	width, height, channels int
	maxValue                int
	plain, bitmap           bool
}

func newNetpbmReader(file io.Reader) (*netpbmReader, error) {
	var start [2]byte
	if _, err := io.ReadFull(file, start[:]); err != nil {
		return nil, err
	}
	kind := start[1] - '1'
	r := &netpbmReader{Reader: bufio.NewReader(file), channels: 1, maxValue: 1, plain: kind < 3, bitmap: kind%3 == 0}
	if kind%3 == 2 {
		r.channels = 3
	}
	fields := []*int{&r.width, &r.height, &r.maxValue}
	if r.bitmap {
		fields = fields[:2]
	}
	for _, field := range fields {
		var err error
		if *field, err = r.number(false); err != nil {
			return nil, err
		}
	}
	if r.maxValue < 1 || r.maxValue > math.MaxUint16 {
		return nil, fmt.Errorf("its greatest value is %d: expected from 1 to %d", r.maxValue, math.MaxUint16)
	}
	return r, nil
}

// number reads a decimal number and the space that ends it, or else one digit. It skips comments.
func (r *netpbmReader) number(oneDigit bool) (int, error) {
	n, started := 0, false
	inComment := false
	for {
		c, err := r.ReadByte()
		switch {
		case err != nil && started:
			return n, nil
		case err != nil:
			return 0, err
		case inComment || c == '#':
			inComment = c != '\n' && c != '\r'
		case c == ' ' || '\t' <= c && c <= '\r':
			if started {
				return n, nil
			}
		case c < '0' || c > '9':
			return 0, fmt.Errorf("expected a number, found %q", c)
		case n > math.MaxInt32/10:
			return 0, errors.New("a number is too large")
		case oneDigit:
			return int(c - '0'), nil
		default:
			n, started = 10*n+int(c-'0'), true
		}
	}
}

// lineSize returns the bytes in a line of a binary file.
func (r *netpbmReader) lineSize() int {
	switch {
	case r.bitmap:
		return (r.width + 7) / 8
	case r.maxValue > math.MaxUint8:
		return 2 * r.width * r.channels
	}
	return r.width * r.channels
}

// leastSize returns the fewest bytes that the samples can take.
func (r *netpbmReader) leastSize() int {
	if r.plain {
		return r.width * r.height * r.channels
	}
	return r.lineSize() * r.height
}

// readLine fills samples. A binary file's line passes through raw.
func (r *netpbmReader) readLine(samples []uint16, raw []byte) error {
	if r.plain {
		for i := range samples {
			n, err := r.number(r.bitmap)
			if err != nil {
				return err
			}
			if n > r.maxValue {
				return fmt.Errorf("a sample is %d, and its greatest value is %d", n, r.maxValue)
			}
			samples[i] = uint16(n)
		}
		return nil
	}

	_, err := io.ReadFull(r, raw)
	for i := range samples {
		switch {
		case r.bitmap:
			samples[i] = uint16(raw[i/8] >> (7 - i%8) & 1)
		case r.maxValue > math.MaxUint8:
			samples[i] = uint16(raw[2*i])<<8 | uint16(raw[2*i+1])
		default:
			samples[i] = uint16(raw[i])
		}
	}
	return err
}

// levels returns the level of 8 bits for each value of a sample, with Pillow's rounding.
func (r *netpbmReader) levels() []byte {
	if r.bitmap {
		return []byte{255, 0}
	}
	white, shift := float64(math.MaxUint8), 0
	if r.maxValue > math.MaxUint8 && r.channels == 1 { // Pillow makes 16 bits of these, and the high byte is kept
		white, shift = math.MaxUint16, 8
	}
	levels := make([]byte, r.maxValue+1)
	for i := range levels {
		levels[i] = byte(int(math.RoundToEven(float64(i)/float64(r.maxValue)*white)) >> shift)
	}
	return levels
}

func netpbmConfig(file io.Reader) (image.Config, error) {
	r, err := newNetpbmReader(file)
	if err != nil {
		return image.Config{}, err
	}
	config := image.Config{Width: r.width, Height: r.height}
	if r.maxValue == math.MaxUint16 { // any other is scaled to the full range
		config.ColorModel = color.RGBA64Model
	}
	return config, nil
}

func decodeNetpbm(dst *Image, file []byte, _ image.Config) (image.Image, error) {
	r, err := newNetpbmReader(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	if r.leastSize() > len(file) {
		return nil, cannotHold(file, r.width, r.height)
	}
	dst.Reset(r.width, r.height, r.channels)
	levels := r.levels()
	samples := make([]uint16, r.width*r.channels)
	raw := make([]byte, r.lineSize())
	for y := range r.height {
		if err := r.readLine(samples, raw); err != nil {
			return nil, err
		}
		line := dst.Pix[y*len(samples):]
		for i, sample := range samples {
			line[i] = levels[min(int(sample), r.maxValue)]
		}
	}
	return nil, nil
}
