package interop

import (
	"fmt"
	"regexp"
	"testing"
)

func TestDataCrossesTheNetworkOnce(t *testing.T) {
	wantRanks(t, 4, output(t, offline(t, nil, "testdata/two-hosts", self, "rank", "traffic")))
}

func TestACutLinkIsNamedOnBothSides(t *testing.T) {
	cmd := offline(t, nil, "testdata/two-hosts", self, "rank", "loop")
	cmd.Env = append(cmd.Env, "CUT=1", "GAGGLE_TIMEOUT=4s")
	out := output(t, cmd)
	for rank, far := range []string{"2 and rank 3", "2 and rank 3", "0 and rank 1", "0 and rank 1"} {
		if !regexp.MustCompile(fmt.Sprintf(`(?m)^rank%d:.*dist: rank %s stopped responding.*AllReduce`, rank, far)).Match(out) {
			t.Errorf("rank %d does not name rank %s in:\n%s", rank, far, out)
		}
	}
}
