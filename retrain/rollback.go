package retrain

// The registry never brings back the weights that were rolled back. This file holds back their near relations too.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/seen"
)

// inputs identifies what the night makes its winner from, for [registry.Rule].
//
// If it continues on a folder, that is the live version, the settings and the files that are new. Renaming a file,
// or removing an old one, gives another search, but that would teach the model what was rolled back.
func (p *plan) inputs(searchID string) (string, error) {
	if !p.FromExisting || p.split.files == nil {
		return searchID, nil
	}
	s, err := p.recipe.Study()
	if err != nil {
		return "", err
	}
	files := slices.SortedFunc(slices.Values(p.split.unseen), func(a, b seen.File) int {
		return cmp.Or(cmp.Compare(a.Content, b.Content), cmp.Compare(a.Class, b.Class))
	})
	replay := -1.0
	if p.Replay != nil {
		replay = *p.Replay
	}
	s.Key = fmt.Sprintln(s.Key, p.Seed, replay, p.command.Unbalanced, slices.Compact(files))
	return p.searchID(s), nil
}

// startWasRolledBack reports whether the version that the night continues has been rolled back since it began.
func (p *plan) startWasRolledBack() bool {
	holds, _ := p.Registry.Holds(p.Name) // if that fails, the registry refuses any winner
	return p.FromExisting && slices.Contains(holds.RolledBack, p.Live)
}
