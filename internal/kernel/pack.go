package kernel

import "unsafe"

// Pack gathers rows of src, and cuts their columns into panels, so that [Set.GEMM] can read each panel contiguously:
//
//	dst[j/panel·panelStep + r·panel + j%panel] = src[rows[r] + j], for j < cols
//
// The offsets in rows are not negative, and panelStep is at least the size of a panel.
func (s Set) Pack(dst, src []float32, rows []int32, cols, panel, panelStep int) {
	if len(rows) == 0 || cols == 0 {
		return
	}

	s = s.widestDividing(cols).widestDividing(panel)
	if s >= AVX2 {
		lastRow := int32(0)
		for _, row := range rows {
			lastRow = max(lastRow, row)
		}
		dstLen := (cols-1)/panel*panelStep + (len(rows)-1)*panel + (cols-1)%panel + 1

		o := operands{sizes: [maxSizes]int{len(rows), cols, panel, floatBytes * (panelStep - panel)}}
		o.setArrays(0, dstLen, dst)
		o.setArrays(1, int(lastRow)+cols, src)
		o.arrays[2] = unsafe.Pointer(&rows[0])
		s.run(pack, &o)
		return
	}

	for r, row := range rows {
		to := r * panel
		for j := 0; j < cols; j += panel {
			copy(dst[to:], src[int(row)+j:][:min(panel, cols-j)])
			to += panelStep
		}
	}
}
