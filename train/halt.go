package train

import "fmt"

// A haltError ends a run between two steps, for want of a batch. The weights are whole, so they can be saved.
type haltError struct {
	error
	damaged bool // samples were the cause, and not their server or another rank
}

func (e haltError) Unwrap() error { return e.error }

// giveUp saves the steps that a run has taken, and returns the error that ends it. Every rank calls it.
// Rank 0 saves with no help from the data's server, and even if the other ranks are out of reach.
func (t *Trainer) giveUp(halt haltError) error {
	if t.config.Dir == "" || t.at.Steps == 0 {
		return halt.error
	}
	var saveErr error
	err := t.ranks.onLeader(func() error {
		saveErr = t.save(halt.damaged)
		return saveErr
	})
	switch {
	case saveErr != nil:
		return fmt.Errorf("%w; and %w", halt.error, saveErr)
	case err != nil && t.ranks.rank > 0: // this rank cannot tell what was saved
		return halt.error
	}
	return fmt.Errorf("%w; step %d is saved, and the same command resumes", halt.error, t.at.Steps)
}
