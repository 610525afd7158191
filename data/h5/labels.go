package h5

import "math"

// maxClasses exposes an array of other numbers before a model is built with an output for each.
const maxClasses = 1 << 20

func readLabels(s, images source) ([]int32, error) {
	shape, count := s.Shape(), images.Shape()[0]
	if len(shape) == 1 {
		shape = append(shape, 1)
	}
	if len(shape) != 2 || shape[1] < 1 || shape[1] > maxClasses {
		return nil, s.errorf("expected labels of N or N×1, or one-hot rows of N×K, found %v", s.Shape())
	} else if shape[0] != count {
		return nil, s.errorf("there are %d labels, but %s has %d images", shape[0], images.Key(), count)
	}
	width, step, parse := shape[1], count, plainLabel
	if width > 1 { // one-hot rows can be far larger than the labels that they give
		step, parse = max(1, 1<<20/width), oneHotLabel
	}
	var labels []int32
	for len(labels) < count {
		rows, err := s.ReadRows(len(labels), min(len(labels)+step, count))
		if err != nil {
			return nil, err
		}
		for b, size := rows.Bytes(), width*s.DType().Size(); len(b) > 0; b = b[size:] {
			label, err := parse(s, len(labels), b[:size])
			if err != nil {
				return nil, err
			}
			labels = append(labels, label)
		}
	}
	return labels, nil
}

func plainLabel(s source, row int, b []byte) (int32, error) {
	x := number(s.DType(), b, 0)
	if x != math.Trunc(x) || x < 0 || x >= maxClasses {
		return 0, s.errorf("row %d has the label %v: expected a whole number from 0 to %d", row, x, maxClasses-1)
	}
	return int32(x), nil
}

func oneHotLabel(s source, row int, b []byte) (int32, error) {
	label, set := 0, 0
	for i := range len(b) / s.DType().Size() {
		if number(s.DType(), b, i) != 0 {
			label, set = i, set+1
		}
	}
	if set != 1 || number(s.DType(), b, label) != 1 {
		return 0, s.errorf("row %d is not one-hot: expected a single 1 among zeros", row)
	}
	return int32(label), nil
}
