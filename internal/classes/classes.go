// Package classes matches two lists of class names, such as a dataset's and a model's.
package classes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Names returns the names of n classes: labels for the first, and their numbers for the rest.
func Names(labels []string, n int) []string {
	all := make([]string, n)
	for class := copy(all, labels); class < n; class++ {
		all[class] = strconv.Itoa(class)
	}
	return all
}

// A Match says where each of some labels stands among the names that are known already.
type Match struct {
	All     []string // the known names, and then the labels that are not among them
	Numbers []int    // the index in All of each label
	Found   int      // how many labels were known
}

// Find looks each label up among the known names.
func Find(labels, known []string) Match {
	first := make(map[string]int, len(known))
	for class, name := range slices.Backward(known) {
		first[name] = class
	}
	m := Match{All: slices.Clone(known)}
	for class, name := range labels {
		number, found := first[name]
		switch {
		case !found:
			number = len(m.All)
			m.All = append(m.All, name)
		case class < len(known) && known[class] == name:
			number = class // a name may repeat: ImageNet has two classes named crane
		}
		if found {
			m.Found++
		}
		m.Numbers = append(m.Numbers, number)
	}
	return m
}

// List joins the first few names, for a message. One that has a comma is quoted.
func List(names []string) string {
	const most = 5
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		if strings.Contains(name, ",") {
			name = fmt.Sprintf("%q", name)
		}
		shown = append(shown, name)
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-most)
	}
	return strings.Join(shown, ", ")
}
