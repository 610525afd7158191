//go:build unix

package tune

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"testing"
	"time"
)

func hurryClusters(t *testing.T) {
	oldLimit, oldPause := outageLimit, retryPause
	t.Cleanup(func() { outageLimit, retryPause = oldLimit, oldPause })
	retryPause = time.Millisecond
}

func openCluster(t *testing.T, on Runner) (session, error) {
	return on.open(t.Context(), sessionConfig{Command: Command{Notice: func(text string) { t.Log(text) }}, id: "search"})
}

// runOnCluster returns the output of a job, whose variable V is its last argument.
func runOnCluster(ctx context.Context, t *testing.T, s session, started func(), args ...string) (string, error) {
	var out bytes.Buffer
	env := []string{"GAGGLE_TRIAL_DIR=" + filepath.Join(t.TempDir(), "new"), "V=" + args[len(args)-1]}
	err := s.run(ctx, job{name: "search-1", args: args, env: env, stdout: &out, stderr: io.Discard, started: started})
	return out.String(), err
}
