package retrain

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/models"
)

// checkCurated compares the classes of a curated set with those of the model to be trained, before any trial runs.
func (p *plan) checkCurated(m *models.Model) error {
	if p.curated == nil {
		return nil
	}
	if p.curated.Len() == 0 {
		return fmt.Errorf("the curated set, %s, has no samples to judge by", p.curated)
	}
	labels, names := p.curated.Labels(), classNames(m)
	if labels == nil { // they match by number
		return nil
	}
	match := classes.Find(labels, names)
	if err := match.Err(); err != nil {
		return fmt.Errorf("the curated set, %s, does not match the model: %w", p.curated, err)
	}
	if match.Found == 0 {
		return fmt.Errorf("classes match by name, and the curated set, %s, has none of the model's: "+
			"it has %s, and the model has %s", p.curated, classes.List(labels), classes.List(names))
	}
	if unknown := match.All[len(names):]; len(unknown) > 0 {
		p.Notice(fmt.Sprintf("warning: the curated set, %s, has classes that the model lacks, "+
			"which count only if the live version has them: %s.", p.curated, classes.List(unknown)))
	}
	var lacking []string
	for class, name := range names {
		if !slices.Contains(match.Numbers, class) {
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 {
		p.Notice(fmt.Sprintf("warning: the curated set, %s, lacks these classes, so it cannot protect them: %s.",
			p.curated, classes.List(lacking)))
	}
	return nil
}
