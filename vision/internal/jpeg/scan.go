package jpeg

import (
	"cmp"
	"image"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

type scanKind int

const (
	sequential scanKind = iota
	firstDC
	refineDC
	firstAC
	refineAC
)

// A scan is one pass over the picture. It is a grid of units: MCUs if it has several components, and else blocks.
type scan struct {
	kind        scanKind
	first, last uint // its band of coefficients, in zigzag order
	shift       uint // the number of their low bits that it leaves to later scans
	parts       []part
	units       image.Point // across and down
	unitsPerMCU image.Point
	interval    int // the units between restart markers, or 0
	data        []byte

	members     []member
	wanted      image.Rectangle // the units whose values matter
	left        int             // units until the next restart
	emptyBlocks int             // how many more blocks have no new coefficient in the band
	reader
}

// A part is a component's share of a scan.
type part struct {
	*component
	unit      image.Point // its blocks in a unit
	dc, ac    *table
	predictor int16 // the last DC value
}

// A member is one block of a unit.
type member struct {
	*part
	blocks []int16 // the part's coefficients, from this block of the first unit on
}

func (m *member) block(unit int) *block {
	at := unit * m.unit.X * kernel.BlockSize
	return (*block)(m.blocks[at : at+kernel.BlockSize])
}

// rewind readies the scan for its first row, given the MCUs whose values matter.
func (s *scan) rewind(mcus image.Rectangle) {
	per := s.unitsPerMCU
	s.wanted = image.Rect(mcus.Min.X*per.X, mcus.Min.Y*per.Y, mcus.Max.X*per.X, mcus.Max.Y*per.Y)
	s.begin(s.data)
	s.members = s.members[:0]
	for i := range s.parts {
		p := &s.parts[i]
		for y := range p.unit.Y {
			for x := range p.unit.X {
				s.members = append(s.members, member{p, p.coefficients[(y*p.stride+x)*kernel.BlockSize:]})
			}
		}
	}
}

// decodeRow decodes the scan's share of the next row of MCUs into the components' coefficients.
func (s *scan) decodeRow(row int) error {
	top := row * s.unitsPerMCU.Y
	for y := top; y < min(top+s.unitsPerMCU.Y, s.units.Y); y++ {
		for x := 0; x < s.units.X; {
			if s.left == 0 {
				_, _, afterRestart := cutMarker(s.rest)
				s.begin(afterRestart)
			}
			end := min(x+s.left, s.units.X)
			s.decodeUnits(x, end, y)
			if !s.ready() || s.err != nil {
				return s.err
			}
			s.left -= end - x
			x = end
		}
	}
	return nil
}

// begin starts a restart interval, or the whole scan if it has none.
func (s *scan) begin(data []byte) {
	s.left, s.emptyBlocks = cmp.Or(s.interval, s.units.X*s.units.Y), 0
	for i := range s.parts {
		s.parts[i].predictor = 0
	}
	s.start(data)
}

// decodeUnits decodes part of a line of units. It stops if the data runs out.
func (s *scan) decodeUnits(from, to, y int) {
	line := y % s.unitsPerMCU.Y * s.parts[0].stride // it is 0 unless there is one part
	wanted := s.wanted
	if y < wanted.Min.Y || y >= wanted.Max.Y {
		wanted = image.Rectangle{}
	}
	for x := from; x < to && s.ready(); x++ {
		isWanted := wanted.Min.X <= x && x < wanted.Max.X
		switch s.kind {
		case sequential:
			s.readUnit(line+x, isWanted)
		case firstDC, refineDC:
			s.decodeDC(line + x)
		default:
			s.decodeBand(line+x, isWanted)
		}
	}
}
