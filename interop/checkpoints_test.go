package interop

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor/torch"
)

func TestCheckpointsMatchPyTorch(t *testing.T) {
	dir := t.TempDir()
	var cases map[string]struct {
		Weights map[string]string // the type, shape and digest of each
		Refusal string
	}
	python(t, "torch", "checkpoints.py", nil, &cases, dir)
	if len(cases) == 0 {
		t.Fatal("PyTorch wrote no files")
	}
	for file, want := range cases {
		t.Run(file, func(t *testing.T) {
			path := filepath.Join(dir, file)
			weights, err := torch.ReadFile(path)
			if want.Refusal != "" {
				WantError(t, errors.Unwrap(err), want.Refusal) // without the path, which may hold the same words
				return
			}
			if err != nil || len(weights) != len(want.Weights) {
				t.Fatalf("read %d tensors of %d: %v", len(weights), len(want.Weights), err)
			}
			for name, w := range weights {
				if got := fmt.Sprintf("%v %x", w, sha256.Sum256(w.Bytes())); got != want.Weights[name] {
					t.Errorf("%s is %s, and PyTorch has %s", name, got, want.Weights[name])
				}
			}
		})
	}
}
