// Package vp8l checks that the data of a lossless WebP fills the size in its header, without allocating for that size.
//
// The length of the data cannot tell, since a pixel may take no bits at all. So the symbols are read, as RFC 9649
// describes them, and the pixels that they stand for are counted.
package vp8l

import (
	"cmp"
	"image"
	"slices"
)

// HeaderSize is the length of what comes before the data in a VP8L chunk. An ALPH chunk has no such header.
const HeaderSize = 5

// The symbols of a group's first code are the values of green, then lengths to copy, and then places in the cache.
const (
	literals      = 256
	lengthCodes   = 24
	distanceCodes = 40

	maxCacheBits    = 11
	cacheMultiplier = 0x1e35a7bd
	maxGroups       = 2600 // the most that libwebp writes, and that the decoder takes
)

// The transforms that have data of their own.
const (
	predictorTransform = 0
	colourTransform    = 1
	indexingTransform  = 3
)

// Holds reports whether data has every pixel of an image of the given size.
func Holds(data []byte, width, height int) bool {
	r := &reader{data: data}
	for transforms := 0; r.bits(1) == 1; transforms++ {
		if transforms == 4 { // each may come once
			return false
		}
		switch r.bits(2) {
		case predictorTransform, colourTransform:
			tileBits := r.bits(3) + 2
			r.image(tiles(width, tileBits), tiles(height, tileBits), skipped)
		case indexingTransform:
			colours := r.bits(8) + 1
			r.image(colours, 1, skipped)
			for _, few := range []int{16, 4, 2} { // the indexes of so few are packed twice as densely again
				if colours <= few {
					width = tiles(width, 1)
				}
			}
		}
	}
	r.image(width, height, picture)
	return !r.failed
}

// tiles returns how many tiles of 2^bits cover a length.
func tiles(length, bits int) int { return (length + 1<<bits - 1) >> bits }

// A role is what an image within the data is for.
type role int

const (
	picture  role = iota
	skipped       // a transform's
	groupMap      // says which group of codes each tile of the picture uses
)

// A group is the codes in which a part of an image is written.
type group struct{ green, red, blue, alpha, distance prefixCode }

// image reads an image. It returns the pixels of a groupMap, which is at most a sixteenth of the picture.
func (r *reader) image(width, height int, role role) (argb []uint32) {
	cacheBits := 0
	if r.bits(1) == 1 {
		cacheBits = r.bits(4)
	}
	groupAt := r.groups(width, height, cacheBits, role)
	var cache [1 << maxCacheBits]uint32
	keep := func(pixel uint32) {
		if role == groupMap {
			argb = append(argb, pixel)
			cache[pixel*cacheMultiplier>>(32-cacheBits)] = pixel
		}
	}

	for done := 0; done < width*height && !r.failed; {
		g := groupAt(done)
		length := 1
		switch symbol := r.symbol(&g.green); {
		case symbol < literals:
			red, blue, alpha := r.symbol(&g.red), r.symbol(&g.blue), r.symbol(&g.alpha)
			keep(uint32(alpha<<24 | red<<16 | symbol<<8 | blue))
		case symbol < literals+lengthCodes:
			length = r.extend(symbol - literals)
			back := distance(r.extend(r.symbol(&g.distance)), width)
			r.require(back <= done && done+length <= width*height)
			for i := 0; i < length && role == groupMap && !r.failed; i++ {
				keep(argb[len(argb)-back])
			}
		default:
			keep(cache[symbol-literals-lengthCodes])
		}
		done += length
	}
	return argb
}

// groups reads an image's codes. It returns a function that finds those for a pixel.
func (r *reader) groups(width, height, cacheBits int, role role) func(pixel int) *group {
	var numbers []uint32
	tileBits, count := 0, 1
	if role == picture && r.bits(1) == 1 {
		tileBits = r.bits(3) + 2
		numbers = r.image(tiles(width, tileBits), tiles(height, tileBits), groupMap)
	}
	for i := range numbers {
		numbers[i] = numbers[i] >> 8 & 0xffff // red and green
		count = max(count, int(numbers[i])+1)
	}
	r.require(count <= maxGroups && cacheBits <= maxCacheBits)

	greens := literals + lengthCodes
	if cacheBits > 0 {
		greens += 1 << cacheBits
	}
	var groups []group
	for len(groups) < count && !r.failed {
		g := group{r.code(greens), r.code(literals), r.code(literals), r.code(literals), r.code(distanceCodes)}
		groups = append(groups, g)
	}
	if numbers == nil {
		return func(int) *group { return &groups[0] }
	}
	return func(pixel int) *group {
		x, y := pixel%width, pixel/width
		return &groups[numbers[y>>tileBits*tiles(width, tileBits)+x>>tileBits]]
	}
}

// extend returns the length or the code of a distance that a symbol stands for, together with the bits after it.
func (r *reader) extend(symbol int) int {
	if symbol < 4 {
		return symbol + 1
	}
	extra := (symbol - 2) >> 1
	return (2+symbol&1)<<extra + r.bits(extra) + 1
}

// distance returns how many pixels back a code points. The first codes are for the nearest pixels in two dimensions.
func distance(code, width int) int {
	if code > len(neighbours) {
		return code - len(neighbours)
	}
	p := neighbours[code-1]
	return max(p.Y*width+p.X, 1)
}

// neighbours has the steps left and up to 120 earlier pixels. The nearest come first, then the highest, then the left.
var neighbours = func() (steps []image.Point) {
	for y := range 8 {
		for x := -7; x <= 8; x++ {
			if y > 0 || x > 0 {
				steps = append(steps, image.Pt(x, y))
			}
		}
	}
	slices.SortFunc(steps, func(a, b image.Point) int {
		return cmp.Or(a.X*a.X+a.Y*a.Y-b.X*b.X-b.Y*b.Y, b.Y-a.Y, b.X-a.X)
	})
	return steps
}()
