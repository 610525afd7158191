package interop

import (
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// The decoder's package is internal, so its own test is run, on many more files than its fixtures.
func TestJPEGPixelsEqualPillows(t *testing.T) {
	dir := t.TempDir()
	photos := Must(filepath.Glob("/usr/share/backgrounds/mate/nature/[A-G]*.jpg"))
	python(t, "torch", "jpeg.py", nil, nil, append([]string{"matrix", dir}, photos...)...)
	output(t, bounded(t, "go", "test", "-count=1", "../vision/internal/jpeg", "-run=EqualPillow", "-folder", dir))
}
