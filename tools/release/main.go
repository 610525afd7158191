// Release builds the command's archives and their checksums. Run it at the top of a checkout.
//
//	go run ./tools/release [-o release] [OS/ARCH…]
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A platform is a GOOS and a GOARCH.
type platform struct{ os, arch string }

// binaryName is the command's name in an archive.
const binaryName = "gaggle"

func main() {
	out := flag.String("o", "release", "the folder to write to")
	flag.Parse()
	log.SetFlags(0)

	platforms := flag.Args()
	if len(platforms) == 0 {
		platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
	}
	if err := release(*out, platforms); err != nil {
		log.Fatal("release: ", err)
	}
}

// release writes an archive for each platform to the folder out, and then SHA256SUMS.
func release(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, target := range platforms {
		goos, goarch, _ := strings.Cut(target, "/")
		if goarch == "" {
			return fmt.Errorf("expected a platform such as linux/amd64, found %q", target)
		}
		name, content, err := platform{os: goos, arch: goarch}.archive()
		if err != nil {
			return err
		}

		file := filepath.Join(out, name)
		if err := os.WriteFile(file, content, 0o666); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Println(file)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

// archive returns the file name and content of a platform's archive: the command, the manual and the licences.
func (p platform) archive() (name string, content []byte, err error) {
	binary, err := p.build()
	if err != nil {
		return "", nil, err
	}
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", nil, err
	}
	licences, err := p.licences()
	if err != nil {
		return "", nil, err
	}
	files, err := readManual()
	if err != nil {
		return "", nil, err
	}
	files[binaryName] = binary
	files["THIRD_PARTY_LICENSES.txt"] = licences

	version := strings.Trim(info.Main.Version, "()") // Go takes it from git, and without git says "(devel)"
	folder := fmt.Sprintf("gaggle_%s_%s_%s", version, p.os, p.arch)
	content, err = pack(folder, files)
	return folder + ".tar.gz", content, err
}

// readManual returns the README, and the pages and images of the docs, by their slash-separated paths.
func readManual() (map[string][]byte, error) {
	pages, _ := filepath.Glob("docs/*.md") // Glob fails only for a malformed pattern
	below, _ := filepath.Glob("docs/*/*")  // the guides, the reference and their images
	files := map[string][]byte{}
	for _, name := range slices.Concat([]string{"README.md"}, pages, below) {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files[filepath.ToSlash(name)] = content
	}
	return files, nil
}

// build compiles the command, and returns the binary.
func (p platform) build() ([]byte, error) {
	dir, err := os.MkdirTemp("", "gaggle-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	binary := filepath.Join(dir, binaryName)
	_, err = p.goCommand("build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, "./cmd/gaggle")
	if err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

// goCommand runs the go command for the platform, without cgo, and returns its output.
func (p platform) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s for %s/%s: %w", args[0], p.os, p.arch, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// pack returns a gzipped tar of the files, inside one folder. Their order and times are fixed, so the same files give
// the same bytes, and anyone can check a release against its source.
func pack(folder string, files map[string][]byte) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := tar.Header{
			Name:    path.Join(folder, name),
			Size:    int64(len(files[name])),
			Mode:    0o644,
			ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		}
		if name == binaryName {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}

	if err := archive.Close(); err != nil {
		return nil, err
	}
	if err := compressor.Close(); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}
