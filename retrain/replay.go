package retrain

import (
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// replay chooses the old rows to train on beside the new, the same share of each class. A folder's new files are
// often of a few classes, and would make a model forget the others: by default it replays a quarter of the old ones,
// or as many as are new. Rows that are appended are taken to be a fair sample. A head-only search replays all, since
// their features are cached.
//
// A night with a rare class treats any data as a folder. A balanced night takes as many rows of a small class as of
// the mean one, or all that it has.
func (p *plan) replay(old []int) []int {
	files := p.Data.Listing()
	share := 0.0
	switch {
	case p.Replay != nil:
		share = *p.Replay
	case p.HeadOnly:
		share = 1
	case files != nil || p.rare != nil:
		share = max(0.25, float64(len(p.Train))/float64(len(old)))
	}

	byClass := map[int][]int{}
	for _, row := range old {
		class := 0 // only a folder knows a row's class without reading it
		if files != nil {
			class = files.Class(row)
		} else if p.rare != nil {
			class = p.classOf[row]
		}
		byClass[class] = append(byClass[class], row)
	}
	least := 0.0
	if p.balanced() {
		least = float64(len(old)) / float64(len(byClass))
	}
	var chosen []int
	for class, rows := range byClass {
		random := mix.Rand(mix.Key(p.Seed, uint64(p.Exposed)), fmt.Sprint("replay ", class))
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		count := int(math.Ceil(min(share, 1) * max(float64(len(rows)), least)))
		chosen = append(chosen, rows[:min(count, len(rows))]...)
	}
	return chosen
}
