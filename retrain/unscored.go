package retrain

import (
	"maps"
	"slices"
)

// unscoredClasses returns a folder's classes that have rows to train on, and none for validation.
func (p *plan) unscoredClasses() []string {
	files := p.Data.Folder()
	if files == nil {
		return nil
	}
	unscored := map[string]bool{}
	labels := files.Labels()
	for _, row := range p.Train {
		unscored[labels[files.Class(row)]] = true
	}
	for _, row := range p.Validation {
		delete(unscored, labels[files.Class(row)])
	}
	return slices.Sorted(maps.Keys(unscored))
}
