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
	"errors"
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

type platform struct{ os, arch string }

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

func release(out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o777); err != nil {
		return err
	}
	var sums []byte
	for _, target := range platforms {
		var p platform
		if p.os, p.arch, _ = strings.Cut(target, "/"); p.arch == "" {
			return fmt.Errorf("expected a platform such as linux/amd64, found %q", target)
		}
		files, version, err := p.files()
		if err != nil {
			return err
		}
		folder := fmt.Sprintf("gaggle_%s_%s_%s", version, p.os, p.arch)
		packed, err := pack(folder, files)
		if err != nil {
			return err
		}
		name := folder + ".tar.gz"
		if err := os.WriteFile(filepath.Join(out, name), packed, 0o666); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(packed), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o666)
}

// files returns what a platform's archive holds.
func (p platform) files() (files map[string][]byte, version string, err error) {
	files = map[string][]byte{}
	if files["gaggle"], err = p.build(); err != nil {
		return nil, "", err
	}
	info, err := buildinfo.Read(bytes.NewReader(files["gaggle"]))
	if err != nil {
		return nil, "", err
	}
	if files["THIRD_PARTY_LICENSES.txt"], err = p.licences(); err != nil {
		return nil, "", err
	}
	pages, _ := filepath.Glob("docs/*.md")
	images, _ := filepath.Glob("docs/images/*")
	for _, name := range slices.Concat([]string{"README.md"}, pages, images) {
		if files[filepath.ToSlash(name)], err = os.ReadFile(name); err != nil {
			return nil, "", err
		}
	}
	return files, strings.Trim(info.Main.Version, "()"), nil
}

func (p platform) build() ([]byte, error) {
	dir, err := os.MkdirTemp("", "gaggle-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "gaggle")
	if _, err := p.goCommand("build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", binary, "./cmd/gaggle"); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}

func (p platform) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s for %s/%s: %w", args[0], p.os, p.arch, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// pack gives the same bytes for the same files, so that anyone can check a release against its source.
func pack(folder string, files map[string][]byte) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := tar.Header{
			Name: path.Join(folder, name), Size: int64(len(files[name])), Mode: 0o644, ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		}
		if name == "gaggle" {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
