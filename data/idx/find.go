package idx

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// fileName matches the usual names, and their variants such as train-images.idx3-ubyte and emnist-digits-test-….
var fileName = regexp.MustCompile(`^([^.].*[-_])?(train|t10k|test)[-_.](images|labels)[-_.]idx[13]([-_.]ubyte)?(\.gz)?$`)

var places = []string{"*", "[Rr]aw/*", "*/[Rr]aw/*"}

// Sniff reports whether a folder holds a file that [Open] would look for.
func Sniff(dir string) bool {
	return slices.ContainsFunc(places, func(pattern string) bool {
		paths, _ := fs.Glob(os.DirFS(dir), pattern)
		return slices.ContainsFunc(paths, func(p string) bool { return fileName.MatchString(strings.ToLower(path.Base(p))) })
	})
}

// find returns the paths of a split's two files, from the shallowest place that has either.
func find(fsys fs.FS, split Split) (images, labels string, err error) {
	if _, err := fs.ReadDir(fsys, "."); err != nil {
		return "", "", err
	}
	prefix := "train"
	if split == Test {
		prefix = "t10k"
	}
	for _, pattern := range places {
		found, err := match(fsys, pattern, split)
		if err != nil {
			return "", "", err
		}
		switch images, labels = found["images"], found["labels"]; {
		case images != "" && labels != "":
			return images, labels, nil
		case images != "":
			return "", "", fmt.Errorf("found %s, but no %s-labels-idx1-ubyte[.gz]", images, prefix)
		case labels != "":
			return "", "", fmt.Errorf("found %s, but no %s-images-idx3-ubyte[.gz]", labels, prefix)
		}
	}
	return "", "", fmt.Errorf("expected the IDX files %[1]s-images-idx3-ubyte[.gz] and %[1]s-labels-idx1-ubyte[.gz], found neither", prefix)
}

// match returns a split's files among those that a pattern names, under the keys "images" and "labels".
func match(fsys fs.FS, pattern string, split Split) (map[string]string, error) {
	paths, err := fs.Glob(fsys, pattern)
	if err != nil {
		return nil, err
	}
	found, dataset, first := map[string]string{}, "", ""
	for _, p := range paths {
		m := fileName.FindStringSubmatch(strings.ToLower(path.Base(p)))
		if m == nil || (m[2] == "train") != (split == Train) {
			continue
		}
		if info, err := fs.Stat(fsys, p); err == nil && info.IsDir() {
			continue
		}
		if id := path.Dir(p) + "/" + m[1]; first == "" {
			dataset, first = id, p
		} else if id != dataset {
			return nil, fmt.Errorf("found more than one dataset, with %s and %s: name a folder that holds one", first, p)
		}
		if found[m[3]] == "" || m[5] == "" { // torchvision leaves both forms, and the plain one is quicker
			found[m[3]] = p
		}
	}
	return found, nil
}
