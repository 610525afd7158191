package tune

import "slices"

// maxListedCells bounds the grids whose cells are listed, which takes a draw for each.
const maxListedCells = 1 << 16

// A cell is a combination of a space's grids: a number with a digit for each grid that is drawn, the lowest first.
// If some grid is drawn only under a condition, several numbers give the same settings. So the cells are listed, and
// a search takes only the least of those.

// listCells returns the number of different cells, and the cells themselves unless they are simply 0, 1, 2 and so on.
// Of a grid that is too large to list, it returns the greatest product of sizes that it met.
func (s Study[P]) listCells() (count int, cells []int, err error) {
	even := true // whether every cell has the same product

	// visit lists a cell, and all that differ from it only in the digits from the given one on, where it has zeros.
	var visit func(cell, digit int)
	visit = func(cell, digit int) {
		d := s.newDraw(1, cell)
		s.Space(d)
		product := d.gridSize()
		even = even && (count == 0 || count == product)
		count = max(count, product)
		cells = append(cells, cell)
		err = d.err

		place := 1
		for i, size := range d.grids {
			for value := 1; i >= digit && value < size; value++ {
				if err != nil || len(cells) > maxListedCells || count > maxTrials || (even && count > maxListedCells) {
					cells = nil
					return
				}
				visit(cell+value*place, i+1)
				if cells == nil {
					return
				}
			}
			place *= size
		}
	}
	visit(0, 0)

	if even || cells == nil {
		return count, nil, err
	}
	slices.Sort(cells)
	return len(cells), cells, err
}

// cellOf returns a trial's cell. The grid begins after the trials of Start, and again once it is done.
func (s Study[P]) cellOf(trial int) int {
	index := max(trial-1-len(s.Start), 0)
	if s.cells == nil {
		return index
	}
	return s.cells[index%len(s.cells)]
}

// nextCell returns the trial's index in one more grid, of n options.
func (d *Draw) nextCell(n int) int {
	index := d.cell % n
	d.cell /= n
	d.grids = append(d.grids, n)
	return index
}

// gridSize returns the product of the sizes of the grids so far.
func (d *Draw) gridSize() int {
	product := 1
	for _, size := range d.grids {
		product = min(product*size, maxTrials+1) // too many already, and it must not overflow
	}
	return product
}
