package h5

import "math"

// maxClasses bounds a label. It catches an array that holds other numbers, such as IDs, before a model is built with
// an output for each.
const maxClasses = 1 << 20

// readLabels reads all the labels in a, which must have one for each of the images.
func readLabels(a, images array) ([]int32, error) {
	shape := a.Shape()
	if len(shape) == 1 {
		shape = append(shape, 1)
	}
	if len(shape) != 2 || shape[1] < 1 || shape[1] > maxClasses {
		return nil, a.errorf("expected labels of N or N×1, or one-hot rows of N×K, found %v", a.Shape())
	}
	count, width := shape[0], shape[1]
	if want := images.Shape()[0]; count != want {
		return nil, a.errorf("there are %d labels, but %s has %d images", count, images.Key(), want)
	}

	parse := plainLabel
	rowsAtOnce := count
	if width > 1 {
		parse = oneHotLabel
		rowsAtOnce = max(1, 1<<20/width) // one-hot rows can be far larger than the labels that they give
	}
	rowBytes := width * a.DType().Size()

	var labels []int32
	for start := 0; start < count; start += rowsAtOnce {
		rows, err := a.ReadRows(start, min(start+rowsAtOnce, count))
		if err != nil {
			return nil, err
		}
		for b := rows.Bytes(); len(b) > 0; b = b[rowBytes:] {
			label, err := parse(a, len(labels), b[:rowBytes])
			if err != nil {
				return nil, err
			}
			labels = append(labels, label)
		}
	}
	return labels, nil
}

// plainLabel returns the label of a row of a, whose bytes b hold one number.
func plainLabel(a array, row int, b []byte) (int32, error) {
	x := element(a.DType(), b, 0)
	if x != math.Trunc(x) || x < 0 || x >= maxClasses {
		return 0, a.errorf("row %d has the label %v: expected a whole number from 0 to %d", row, x, maxClasses-1)
	}
	return int32(x), nil
}

// oneHotLabel returns the label of a row of a, whose bytes b hold a 1 among zeros.
func oneHotLabel(a array, row int, b []byte) (int32, error) {
	label, nonzero := 0, 0
	for i := range len(b) / a.DType().Size() {
		if element(a.DType(), b, i) != 0 {
			label = i
			nonzero++
		}
	}
	if nonzero != 1 || element(a.DType(), b, label) != 1 {
		return 0, a.errorf("row %d is not one-hot: expected a single 1 among zeros", row)
	}
	return int32(label), nil
}
