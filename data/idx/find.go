package idx

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
)

// namePattern matches the usual names, and their variants such as train-images.idx3-ubyte and emnist-digits-test-….
var namePattern = regexp.MustCompile(
	`^([^.].*[-_])?(train|t10k|test)[-_.](images|labels)[-_.]idx[13]([-_.]ubyte)?(\.gz)?$`)

// searchGlobs are where files are looked for, the shallowest first.
var searchGlobs = []string{"*", "[Rr]aw/*", "*/[Rr]aw/*"}

// A fileName is what the name of an IDX file says of it.
type fileName struct {
	prefix   string // such as "emnist-digits-", which tells datasets in one folder apart; usually empty
	isTrain  bool   // and not the test split
	isImages bool   // and not labels
	gzipped  bool
}

// parseName parses the last part of a path, in any case. It returns false if that is not the name of an IDX file.
func parseName(p string) (fileName, bool) {
	match := namePattern.FindStringSubmatch(strings.ToLower(path.Base(p)))
	if match == nil {
		return fileName{}, false
	}
	return fileName{
		prefix:   match[1],
		isTrain:  match[2] == "train",
		isImages: match[3] == "images",
		gzipped:  match[5] != "",
	}, true
}

// Sniff reports whether a folder holds a file that [Open] would look for.
func Sniff(dir string) bool {
	for _, glob := range searchGlobs {
		paths, _ := fs.Glob(os.DirFS(dir), glob)
		for _, p := range paths {
			if _, ok := parseName(p); ok {
				return true
			}
		}
	}
	return false
}

// find returns the paths of a split's two files, from the shallowest place that has either.
func find(fsys fs.FS, split Split) (images, labels string, err error) {
	if _, err := fs.ReadDir(fsys, "."); err != nil { // fs.Glob would ignore this
		return "", "", err
	}
	prefix := "train"
	if split == Test {
		prefix = "t10k"
	}

	for _, glob := range searchGlobs {
		images, labels, err := findIn(fsys, glob, split)
		switch {
		case err != nil:
			return "", "", err
		case images != "" && labels != "":
			return images, labels, nil
		case images != "":
			return "", "", fmt.Errorf("found %s, but no %s-labels-idx1-ubyte[.gz]", images, prefix)
		case labels != "":
			return "", "", fmt.Errorf("found %s, but no %s-images-idx3-ubyte[.gz]", labels, prefix)
		}
	}
	return "", "", fmt.Errorf(
		"expected the IDX files %[1]s-images-idx3-ubyte[.gz] and %[1]s-labels-idx1-ubyte[.gz], found neither", prefix)
}

// findIn returns the paths of a split's files among those that a glob matches. A path is empty if its file is missing.
func findIn(fsys fs.FS, glob string, split Split) (images, labels string, err error) {
	paths, err := fs.Glob(fsys, glob)
	if err != nil {
		return "", "", err
	}

	var firstPath, firstDataset string
	for _, p := range paths {
		name, ok := parseName(p)
		if !ok || name.isTrain != (split == Train) {
			continue
		}
		if info, err := fs.Stat(fsys, p); err == nil && info.IsDir() {
			continue
		}

		dataset := path.Dir(p) + "/" + name.prefix
		if firstPath == "" {
			firstPath, firstDataset = p, dataset
		}
		if dataset != firstDataset {
			return "", "", fmt.Errorf("found more than one dataset, with %s and %s: name a folder that holds one",
				firstPath, p)
		}

		found := &labels
		if name.isImages {
			found = &images
		}
		if *found == "" || !name.gzipped { // torchvision leaves both forms, and the plain one is quicker
			*found = p
		}
	}
	return images, labels, nil
}
