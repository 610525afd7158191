package source

import (
	"context"
	"fmt"
	"strings"
)

// maxSummarySamples bounds the local shards that are read for no more than a summary.
const maxSummarySamples = 2000

// Summary says in a line what the data was taken to be: its kind, split, samples and classes. It calls
// [Dataset.CountClasses] only where that is quick.
func (d *Dataset) Summary(ctx context.Context) string {
	if d.shards != nil && !d.shards.Remote() && d.Len() <= maxSummarySamples {
		_, _ = d.CountClasses(ctx) // whatever needs the labels reports what is wrong with them
	}
	return d.summary(d.Len())
}

func (d *Dataset) summary(samples int) string {
	split, classes := "no splits", "classes not counted"
	switch {
	case d.split != "":
		split = "split " + d.split
	case d.config.Split != "":
		split = "read whole"
	}
	if d.classes > 0 {
		classes = count(d.classes, "class", "classes")
	}
	facts := fmt.Sprintf("%s: %s, %s, %s, %s", d, d.kind, split, count(samples, "sample", "samples"), classes)
	return strings.Join(append([]string{facts}, d.remarks...), "; ") + "."
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
