package cli

import (
	"regexp"
	"testing"
)

func TestTheSuggestedPatternReadsUsualLines(t *testing.T) {
	pattern := regexp.MustCompile(usualPattern("loss"))
	lines := []string{"epoch 1 loss=-1e-3", "loss: -1e-3", "loss = -1e-3", "{'loss': -1e-3, 'epoch': 1}", `"loss":-1e-3`}
	for _, line := range lines {
		if got := pattern.FindStringSubmatch(line); got == nil || got[1] != "-1e-3" {
			t.Errorf("in %s it finds %q", line, got)
		}
	}
}
