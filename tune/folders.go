package tune

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// folders makes and discards the trials' own folders.
//
// That is most of what a quick trial costs, so with reuse, one that was left empty is renamed for the next trial.
// Commands go without: a process that outlived its trial could still be in the folder.
type folders struct {
	dir   string // or "" if there are none
	reuse bool
	spare string
}

func (f *folders) trialDir(n int) string {
	if f.dir == "" {
		return ""
	}
	return filepath.Join(f.dir, fmt.Sprintf("trial-%04d", n))
}

// makeDir gives a trial an empty folder, whatever an earlier attempt left.
func (f *folders) makeDir(n int) error {
	dir := f.trialDir(n)
	if f.spare != "" && os.Rename(f.spare, dir) == nil {
		f.spare = ""
		return nil
	}
	if dir == "" || os.Mkdir(dir, 0o777) == nil {
		return nil
	}
	return cmp.Or(os.RemoveAll(dir), os.Mkdir(dir, 0o777))
}

func (f *folders) discardDir(n int) error {
	dir := f.trialDir(n)
	if f.reuse && f.spare == "" && isEmptyDir(dir) {
		f.spare = dir
		return nil
	}
	return os.RemoveAll(dir)
}

func (f *folders) dropSpare() {
	_ = os.RemoveAll(f.spare) // or else the next run will
}

func isEmptyDir(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() { // a link's target is not ours to hand on
		return false
	}
	dir, err := os.Open(path)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return err == io.EOF
}
