package compat

import (
	"runtime"
	"slices"
	"strings"
	"testing"
)

// needAMD64 skips the rest of a test that compares weights to the bit.
func needAMD64(t *testing.T) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("the checksums are amd64's: elsewhere Go may fuse a product with a sum, which rounds differently")
	}
}

// TestWeights compares the weights after the short runs of testdata/user/weights.go with the release's.
func TestWeights(t *testing.T) {
	needAMD64(t)
	t.Parallel()
	out := run(t, ".", "user weights")
	got := strings.Split(out, "\n")
	for _, want := range lines("weights.txt") {
		if !slices.Contains(got, want) {
			t.Errorf("other weights than the release's %s", want)
		}
	}
	if t.Failed() {
		t.Logf("this tree gives:\n%s", out)
	}
}
