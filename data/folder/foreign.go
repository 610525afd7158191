package folder

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Foreign counts the images that were left out because their format cannot be read, by the format's name.
type Foreign map[string]int

// Foreign counts the images that were left out for their format, such as HEIC. [Dataset.Ignored] includes them.
func (d *Dataset) Foreign() Foreign { return maps.Clone(d.foreign) }

// Total returns the number of images.
func (f Foreign) Total() (total int) {
	for _, n := range f {
		total += n
	}
	return total
}

// String names each format with its count, and says what to do.
func (f Foreign) String() string {
	var counts []string
	for _, format := range slices.Sorted(maps.Keys(f)) {
		counts = append(counts, fmt.Sprint(f[format], " ", format))
	}
	noun := "images"
	if f.Total() == 1 {
		noun = "image"
	}
	return fmt.Sprintf("%s %s, which must be converted to JPEG or PNG to be read", strings.Join(counts, " and "), noun)
}
