// Package classes matches two lists of class names, such as a dataset's and a model's.
package classes

import (
	"fmt"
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

// OfLogit returns the names of the two classes of a model with one logit. A lone name is that of class 1.
func OfLogit(labels []string) []string {
	if len(labels) == 1 {
		return []string{"not " + labels[0], labels[0]}
	}
	return labels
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
