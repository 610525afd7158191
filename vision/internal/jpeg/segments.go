package jpeg

import (
	"image"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

const (
	// maxScans bounds the time to decode: each scan is a pass over the picture, and may take only a few bytes of the
	// file. Encoders write about ten.
	maxScans = 256

	maxMCUBlocks = 10
	maxShift     = 13
	tableSlots   = 4
)

// definitions are the tables and the restart interval in force at some point of a file.
type definitions struct {
	quant    [tableSlots][]byte // in zigzag order, with one or two bytes for each value
	huffman  [2][tableSlots]huffmanSlot
	interval int
}

type huffmanSlot struct {
	spec  []byte
	table *table // built when a scan first uses it
}

// readScans readies the file's scans without decoding them. It stops once they complete the picture.
func (d *Decoder) readScans(file []byte) error {
	defs := definitions{huffman: standardTables}
	for !d.complete() {
		code, content, rest, err := nextSegment(file)
		file = rest
		switch {
		case err != nil:
		case code == markerDQT:
			err = defs.readQuantization(content)
		case code == markerDHT:
			err = defs.readHuffman(content)
		case code == markerDRI && len(content) != 2:
			err = errInterval
		case code == markerDRI:
			defs.interval = uint16At(content)
		case code == markerSOS:
			file, err = d.addScan(content, file, &defs)
		case code == markerEOI && slices.ContainsFunc(d.components, (*component).isBlank):
			err = errNoData
		case code == markerEOI:
			return nil // a progressive file need not send every bit
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// complete reports whether the scans so far hold every bit of every coefficient.
func (d *Decoder) complete() bool {
	for _, c := range d.components {
		if c.missingBits != [kernel.BlockSize]int8{} {
			return false
		}
	}
	return true
}

func (defs *definitions) readQuantization(b []byte) error {
	for len(b) > 0 {
		precision, id := nibbles(b[0])
		end := 1 + kernel.BlockSize<<min(precision, 1)
		if id >= tableSlots || end > len(b) {
			return errQuantization
		}
		defs.quant[id], b = b[1:end], b[end:]
	}
	return nil
}

func (defs *definitions) readHuffman(b []byte) error {
	for len(b) > maxCodeBits {
		class, id := nibbles(b[0])
		symbols := 0
		for _, count := range b[1:][:maxCodeBits] {
			symbols += int(count)
		}
		end := 1 + maxCodeBits + symbols
		if class > classAC || id >= tableSlots || symbols > maxSymbols || end > len(b) {
			return errHuffman
		}
		defs.huffman[class][id], b = huffmanSlot{spec: b[1:end]}, b[end:]
	}
	return nil
}

// addScan reads a scan's header, finds the end of its data in rest, and returns what follows.
// The header has two bytes for each of a number of components, then the band of coefficients and their bits.
func (d *Decoder) addScan(header, rest []byte, defs *definitions) ([]byte, error) {
	if len(d.scans) == maxScans {
		return nil, errTooManyScans
	}
	if len(header) < 6 || header[0] > maxComponents || len(header) != 4+2*int(header[0]) {
		return nil, errScan
	}
	s := extend(&d.scans)
	s.parts, s.interval = s.parts[:0], defs.interval
	if !s.setBand(header[len(header)-3:], d.progressive) {
		return nil, errScan
	}
	for i := range int(header[0]) {
		if err := d.addPart(s, header[1+2*i], header[2+2*i], defs); err != nil {
			return nil, err
		}
	}

	s.units, s.unitsPerMCU = d.mcus, image.Pt(1, 1)
	if len(s.parts) == 1 {
		p := &s.parts[0]
		s.units, s.unitsPerMCU, p.unit = p.blocks, p.sampling, image.Pt(1, 1)
	}
	blocks := 0
	for _, p := range s.parts {
		blocks += p.unit.X * p.unit.Y
	}
	if blocks > maxMCUBlocks || s.first > 0 && len(s.parts) > 1 {
		return nil, errScan
	}
	return s.findEnd(rest)
}

// setBand reads what a scan holds of each block, and reports whether that is valid.
func (s *scan) setBand(b []byte, progressive bool) bool {
	if !progressive {
		s.kind, s.first, s.last, s.shift = sequential, 0, lastCoefficient, 0
		return true
	}
	previousShift, shift := nibbles(b[2])
	s.first, s.last, s.shift = uint(b[0]), uint(b[1]), uint(shift)
	switch {
	case s.first == 0 && previousShift == 0:
		s.kind = firstDC
	case s.first == 0:
		s.kind = refineDC
	case previousShift == 0:
		s.kind = firstAC
	default:
		s.kind = refineAC
	}
	bandOK := s.first <= s.last && s.last <= lastCoefficient && (s.first > 0 || s.last == 0)
	return bandOK && shift <= maxShift && (previousShift == 0 || previousShift == shift+1)
}

// addPart adds a component to a scan, with the tables that the scan needs of the two that it selects.
func (d *Decoder) addPart(s *scan, id, selectors byte, defs *definitions) (err error) {
	i := slices.IndexFunc(d.components, func(c *component) bool { // some encoders give all the same id
		return c.id == id && !slices.ContainsFunc(s.parts, func(p part) bool { return p.component == c })
	})
	beginsBlocks := s.kind == sequential || s.kind == firstDC
	if i < 0 || beginsBlocks != d.components[i].isBlank() {
		return errScan
	}
	c := d.components[i]
	p := part{component: c, unit: c.sampling}
	dc, ac := nibbles(selectors)
	if beginsBlocks {
		if err := c.setQuantization(defs); err != nil {
			return err
		}
		if p.dc, err = d.huffmanTable(defs, classDC, dc); err != nil {
			return err
		}
	}
	if s.last > 0 {
		if p.ac, err = d.huffmanTable(defs, classAC, ac); err != nil {
			return err
		}
	}
	for k := s.first; k <= s.last; k++ {
		c.missingBits[k] = int8(s.shift)
	}
	s.parts = append(s.parts, p)
	return nil
}

func (c *component) setQuantization(defs *definitions) error {
	if c.quantID >= tableSlots || defs.quant[c.quantID] == nil {
		return errQuantization
	}
	values := defs.quant[c.quantID]
	for k, at := range naturalOrder[:kernel.BlockSize] {
		if len(values) == kernel.BlockSize {
			c.quant[at] = int16(values[k])
		} else {
			c.quant[at] = int16(uint16At(values[2*k:]))
		}
	}
	return nil
}

func (d *Decoder) huffmanTable(defs *definitions, class, id int) (*table, error) {
	if id >= tableSlots || defs.huffman[class][id].spec == nil {
		return nil, errHuffman
	}
	slot := &defs.huffman[class][id]
	if slot.table != nil {
		return slot.table, nil
	}
	slot.table = extend(&d.tables)
	return slot.table, slot.table.build(slot.spec, class, d.progressive)
}

// findEnd takes the scan's data from the start of b, checks its restart markers, and returns what follows.
func (s *scan) findEnd(b []byte) ([]byte, error) {
	due := 0
	if s.interval > 0 {
		due = (s.units.X*s.units.Y - 1) / s.interval
	}
	for rest, restarts := b, 0; ; restarts++ {
		before, code, after := cutMarker(rest)
		switch {
		case restarts < due && code == 0:
			return nil, errTruncated
		case restarts < due && int(code) != markerRST0+restarts%8:
			return nil, errRestart
		case !isRestart(code):
			end := len(b) - len(rest) + len(before)
			s.data = b[:end]
			return b[end:], nil
		}
		rest = after
	}
}

// extend lengthens a list by one, and returns that element. It reuses, as it was left, one that the list once held.
func extend[T any](list *[]*T) *T {
	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	if (*list)[n] == nil {
		(*list)[n] = new(T)
	}
	return (*list)[n]
}
