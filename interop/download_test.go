package interop

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// Debian's files stand in for the public ones, behind a local server.
func TestFashionMNISTIsDownloadedOnce(t *testing.T) {
	need(t, Err(os.Stat(peers.FashionMNIST)))
	mirror := httptest.NewServer(http.StripPrefix("/fashion-mnist", http.FileServer(http.Dir(peers.FashionMNIST))))
	defer mirror.Close()
	env, dir := append(os.Environ(), "GAGGLE_MIRROR="+mirror.URL, "GAGGLE_CACHE="+t.TempDir()), t.TempDir()
	for _, downloads := range []int{4, 0} {
		cmd := exec.Command(gaggle(), "train", "--data", "fashion-mnist", "--val", "fashion-mnist", "--max-steps", "1", "--out", dir)
		cmd.Env = env
		if out, err := cmd.CombinedOutput(); err != nil || strings.Count(string(out), "Downloading") != downloads {
			t.Fatalf("got %v and %s, want %d downloads", err, out, downloads)
		}
		mirror.Close()
	}
}
