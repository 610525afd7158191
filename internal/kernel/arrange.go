package kernel

import "unsafe"

// Pack gathers rows of src, and cuts their columns into panels, each of which is then contiguous:
//
//	dst[j/panel·panelStep + r·panel + j%panel] = src[rows[r] + j], for j < cols
//
// The offsets in rows are not negative, and panelStep is at least the size of a panel.
func (s Set) Pack(dst, src []float32, rows []int32, cols, panel, panelStep int) {
	if len(rows) == 0 || cols == 0 {
		return
	}
	if s = s.dividing(cols).dividing(panel); s >= AVX2 {
		last := int32(0)
		for _, row := range rows {
			last = max(last, row)
		}
		o := operands{sizes: [5]int{len(rows), cols, panel, 4 * (panelStep - panel)}}
		o.with(0, (cols-1)/panel*panelStep+(len(rows)-1)*panel+(cols-1)%panel+1, dst)
		o.with(1, int(last)+cols, src)
		o.arrays[2] = unsafe.Pointer(&rows[0])
		s.run(pack, &o)
		return
	}
	for r, row := range rows {
		for j, to := 0, r*panel; j < cols; j, to = j+panel, to+panelStep {
			copy(dst[to:], src[int(row)+j:][:min(panel, cols-j)])
		}
	}
}

// A Transform describes sums of a few arrays, with weights from a small matrix. They are the transforms of Winograd's
// convolution. For each repeat t < Count and each j < Length:
//
//	dst[i][t·DstStep + j] = Σ over k of Matrix[i·len(src) + k] × src[k][t·SrcStep + j]
type Transform struct {
	Matrix           []float32
	Length, Count    int
	DstStep, SrcStep int
}

// MaxTransformSide is the most arrays on either side of a Transform.
const MaxTransformSide = 6

var mixes = [MaxTransformSide + 1]routine{2: mix2, 3: mix3, 4: mix4, 6: mix6}

// Transform computes m. No destination may overlap a source.
func (s Set) Transform(dst, src [][]float32, m *Transform) {
	if len(dst) == 0 || m.Length == 0 || m.Count == 0 {
		return
	}
	// The routines take two vectors at a time.
	if s = s.dividing(m.Length / 2); s != Portable && m.Length%2 == 0 && mixes[len(src)] != 0 {
		o := operands{sizes: [5]int{m.Count, m.Length, len(dst), 4 * m.DstStep, 4 * m.SrcStep}}
		o.with(0, len(dst)*len(src), m.Matrix)
		o.with(1, (m.Count-1)*m.SrcStep+m.Length, src...)
		o.with(1+MaxTransformSide, (m.Count-1)*m.DstStep+m.Length, dst...)
		s.run(mixes[len(src)], &o)
		return
	}
	for t := range m.Count {
		for i := range dst {
			sums := dst[i][t*m.DstStep:][:m.Length]
			clear(sums)
			for k, weight := range m.Matrix[i*len(src):][:len(src)] {
				if weight == 0 {
					continue
				}
				for j, x := range src[k][t*m.SrcStep:][:len(sums)] {
					sums[j] += weight * x
				}
			}
		}
	}
}
