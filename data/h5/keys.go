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

// imageKeys returns the usual keys of images, in order of preference. The argument is as in Config.
func imageKeys(test bool) []string {
	if test {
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
		if word == "train" || word == "test" || word == "val" {
			split = word
		}
	}

	var keys []string
	for _, key := range inSplit(split, labelNames) {
		keys = append(keys, group+key)
	}
	return keys
}
