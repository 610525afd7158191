package registry

// This file has the stored format of a pushed registry. That is one index, which is replaced whole, and a folder of
// files that are named after their checksums, and so never change. A reader needs neither a lock nor a listing.

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/internal/file/sha"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

const (
	indexFile   = "registry.json"
	indexFormat = 1
	filesFolder = "files"

	weightsFile = "model.safetensors"

	maxIndexBytes   = 16 << 20
	maxVersionFiles = 16
)

// An index is the content of indexFile.
type index struct {
	Format int                   `json:"format"`
	Models map[string]pushedName `json:"models"`
}

// A pushedName is the state of a name, as of its last push.
type pushedName struct {
	Live     pointer         `json:"live"`
	Holds    holds           `json:"holds"`
	Versions []pushedVersion `json:"versions"`
}

// A pushedVersion lists the files of a version's folder.
type pushedVersion struct {
	Version int          `json:"version"`
	Files   []pushedFile `json:"files"`
}

type pushedFile struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

var checksumPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// parseIndex decodes an index. Its names and checksums become paths, so it accepts none that could leave a folder.
func parseIndex(text []byte) (index, error) {
	var x index
	if err := jsonfile.Decode(text, indexFormat, &x); err != nil {
		return index{}, err
	}
	if len(x.Models) == 0 {
		return index{}, errors.New("damaged: it lists no models")
	}
	for name, state := range x.Models {
		if err := CheckName(name); err != nil {
			return index{}, fmt.Errorf("damaged: %.200s", err)
		}
		if err := state.check(); err != nil {
			return index{}, fmt.Errorf("damaged: %s: %w", name, err)
		}
	}
	return x, nil
}

func (n pushedName) check() error {
	for _, v := range n.Versions {
		if err := v.check(); err != nil {
			return fmt.Errorf("version %d: %w", v.Version, err)
		}
	}
	if _, listed := n.version(n.Live.Version); !listed {
		return fmt.Errorf("the live version, %d, is not listed", n.Live.Version)
	}
	return nil
}

func (v pushedVersion) check() error {
	switch {
	case v.Version < 1:
		return errors.New("versions are numbered from 1")
	case len(v.Files) > maxVersionFiles:
		return fmt.Errorf("it has %d files, and the limit is %d", len(v.Files), maxVersionFiles)
	case v.identity() == "":
		return errors.New("it has no " + manifestFile)
	}
	for _, f := range v.Files {
		if !namePattern.MatchString(f.Name) || !checksumPattern.MatchString(f.SHA256) {
			return fmt.Errorf("the file %.80q lacks a valid name or checksum", f.Name)
		}
		if f.Size < 0 || f.Size > remote.MaxPut {
			return fmt.Errorf("%s has %d bytes, and the limit is %d GiB", f.Name, f.Size, remote.MaxPut>>30)
		}
	}
	return nil
}

// version returns a version, and whether it is listed.
func (n pushedName) version(number int) (pushedVersion, bool) {
	i := slices.IndexFunc(n.Versions, func(v pushedVersion) bool { return v.Version == number })
	if i < 0 {
		return pushedVersion{}, false
	}
	return n.Versions[i], true
}

// newest returns the highest number that the name has used.
func (n pushedName) newest() int {
	var numbers []int
	for _, v := range n.Versions {
		numbers = append(numbers, v.Version)
	}
	return highestVersion(numbers, n.Live)
}

// identity returns the checksum of the version's manifest, which holds those of its weights and its graph.
func (v pushedVersion) identity() string {
	i := slices.IndexFunc(v.Files, func(f pushedFile) bool { return f.Name == manifestFile })
	if i < 0 {
		return ""
	}
	return v.Files[i].SHA256
}

// address returns where the registry at a URL keeps the file.
func (f pushedFile) address(url string) string { return remote.Join(url, filesFolder+"/"+f.SHA256) }

// verify reads content, up to one byte beyond the file's size, and returns an error unless it is the file's.
func (f pushedFile) verify(content io.Reader) error {
	sum, err := sha.Of(io.LimitReader(content, f.Size+1))
	if err == nil && sum != f.SHA256 {
		return fmt.Errorf("it is damaged: expected SHA-256 %.12s…, found %.12s…", f.SHA256, sum)
	}
	return err
}
