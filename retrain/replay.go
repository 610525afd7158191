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
func (p *plan) replay(old []int) []int {
	files := p.Data.Folder()
	share := 0.0
	switch {
	case p.Replay != nil:
		share = *p.Replay
	case p.HeadOnly:
		share = 1
	case files != nil:
		share = max(0.25, float64(len(p.Train))/float64(len(old)))
	}

	byClass := map[int][]int{}
	for _, row := range old {
		class := 0 // only a folder knows a row's class without reading it
		if files != nil {
			class = files.Class(row)
		}
		byClass[class] = append(byClass[class], row)
	}
	var chosen []int
	for class, rows := range byClass {
		random := mix.Rand(mix.Key(p.Seed, uint64(p.Exposed)), fmt.Sprint("replay ", class))
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		count := int(math.Ceil(min(share, 1) * float64(len(rows))))
		chosen = append(chosen, rows[:count]...)
	}
	return chosen
}
