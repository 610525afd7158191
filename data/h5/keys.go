package h5

import (
	"path"
	"slices"
	"strings"
)

// The usual names of the two arrays, in order of preference.
var (
	imageNames = []string{"images", "image", "x", "X", "data"}
	labelNames = []string{"labels", "label", "y", "Y", "targets"}
)

var splitNames = []string{"train", "training", "val", "valid", "validation", "test", "testing"}

// inSplit returns the usual keys for some names within a split. The empty split has the plain names.
func inSplit(split string, names []string) []string {
	if split == "" {
		return names
	}
	var keys []string
	for _, name := range names {
		keys = append(keys, split+"_"+name, name+"_"+split, split+"/"+name)
	}
	return keys
}

// imageKeys returns the usual keys of images, in order of preference.
func imageKeys(c Config) []string {
	if c.Split != "" {
		return inSplit(c.Split, imageNames)
	}
	if c.Test {
		return slices.Concat(inSplit("test", imageNames), inSplit("val", imageNames), imageNames)
	}
	return slices.Concat(imageNames, inSplit("train", imageNames))
}

// labelKeys returns the usual keys of the labels that go with some images. Only those of the images' own group and
// split count, since another split's labels might have the right length by chance.
func labelKeys(imageKey string) []string {
	group, name := path.Split(imageKey)
	split := ""
	for word := range strings.SplitSeq(name, "_") {
		if slices.Contains(splitNames, word) {
			split = word
		}
	}

	var keys []string
	for _, key := range inSplit(split, labelNames) {
		keys = append(keys, group+key)
	}
	return keys
}
