package interop

import (
	"os"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// withMinIO runs the body of a top-level test in a process of its own, on a network that has only loopback and a real
// server of S3. The environment there leads to that server, and to an empty cache. It calls t.Parallel itself.
func withMinIO(t *testing.T, body func(server *peers.MinIO)) {
	t.Helper()
	if os.Getenv(builtVariable) == "" {
		t.Parallel()
		need(t, Err(peers.MinIOPath()))
		cmd := offline(t, nil, Must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(cmd.Env, builtVariable+"="+gaggle())
		t.Logf("%s", output(t, cmd))
		return
	}

	server := Must(peers.StartMinIO(t.Context(), t.TempDir()))
	defer server.Kill()
	for name, value := range server.Env() {
		t.Setenv(name, value)
	}
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	body(server)
}
