package tune

import (
	"fmt"
	"os"
	"path/filepath"
)

// trialDir returns the folder of trial n, or "" if the search stores nothing.
func (s *search) trialDir(n int) string {
	if s.dir == "" {
		return ""
	}
	return filepath.Join(s.dir, fmt.Sprintf("trial-%04d", n))
}

// makeTrialDir gives trial n an empty folder, whatever an earlier attempt left there.
func (s *search) makeTrialDir(n int) error {
	dir := s.trialDir(n)
	if dir == "" {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Mkdir(dir, 0o777)
}

// removeTrialDir removes the folder of trial n, if it has one.
func (s *search) removeTrialDir(n int) error {
	return os.RemoveAll(s.trialDir(n))
}
