package classes

import "fmt"

// maxUnfilled is the most classes that data may imply without having as many samples.
const maxUnfilled = 1 << 16

// CheckCount refuses the number of classes that the greatest label of some data implies, if that is so great that it
// must be a stray number, such as an ID. A model would have an output for each.
func CheckCount(data fmt.Stringer, classes, samples int) error {
	if classes <= max(maxUnfilled, samples) {
		return nil
	}
	return fmt.Errorf("%s has the label %d, and the limit is %d classes, or one for each sample: "+
		"number the classes from 0, or give --classes", data, classes-1, maxUnfilled)
}
