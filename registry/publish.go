package registry

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/models"
)

// A Rule decides whether a new version replaces the live one. If nothing is live, it always does.
type Rule struct {
	// Compare scores both models on the same samples, higher being better. The new one goes live unless it is
	// worse. If Compare is nil or fails, or the live version cannot be read, the new one is only stored.
	Compare func(ctx context.Context, candidate, live *models.Model) (candidateScore, liveScore float64, err error)
	Force   bool // go live whatever Compare says
	// Once keeps a job that is repeated from storing copies. If the model does not go live, and the newest version is
	// not live either and has the same weights, Publish stores nothing and returns that version.
	Once bool
}

// An Outcome says what Publish did.
type Outcome struct {
	Version  int  // the number that the model is stored under
	Promoted bool // whether that version went live
	Previous int  // the version that was live, or 0

	// If a version was live, either Compare gave these scores, or NotCompared says why it did not.
	Score, PreviousScore float64
	NotCompared          error
}

// Publish stores a model as the next version of a name, and makes it live if the rule allows.
// Publishers take turns, so each is compared with the version that it would really replace.
func (r Registry) Publish(ctx context.Context, name string, m *models.Model, rule Rule) (Outcome, error) {
	if err := m.Check(); err != nil {
		return Outcome{}, err
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()

	versions, err := r.Versions(name)
	if err != nil {
		return Outcome{}, err
	}
	live, liveErr := readPointer(r.nameDir(name))
	if errors.Is(liveErr, jsonfile.ErrNewer) {
		return Outcome{}, liveErr
	}
	newest := highestVersion(versions, live)
	outcome := Outcome{Version: newest + 1, Previous: live.Version}

	promote := rule.Force
	switch {
	case errors.Is(liveErr, ErrNoLive):
		promote = true
	case liveErr != nil:
		outcome.NotCompared = liveErr
		live = pointer{} // a forced promotion replaces the damaged pointer
	default:
		outcome.Score, outcome.PreviousScore, outcome.NotCompared = r.compare(ctx, name, m, live.Version, rule)
		if outcome.NotCompared == nil && outcome.Score >= outcome.PreviousScore {
			promote = true
		}
	}
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}

	if rule.Once && !promote && newest != live.Version && r.hasSameWeights(name, newest, m) {
		outcome.Version = newest
		return outcome, nil
	}

	stored := *m
	stored.Published = time.Now().UTC().Truncate(time.Second)
	if err := atomicfile.WriteDir(r.Path(name, outcome.Version), stored.Save); err != nil {
		return Outcome{}, err
	}
	if !promote {
		return outcome, nil
	}
	if err := writePointer(r.nameDir(name), live.promoted(outcome.Version)); err != nil {
		return outcome, fmt.Errorf("version %d is stored, but not live: %w", outcome.Version, err)
	}
	outcome.Promoted = true
	return outcome, nil
}

// highestVersion returns the highest number that a name has used, or 0.
// The pointer may remember versions that are not stored any more.
func highestVersion(stored []int, live pointer) int {
	return slices.Max(slices.Concat(stored, live.Earlier, []int{live.Version, live.Newest}))
}

// hasSameWeights reports whether a stored version can be loaded, and has m's weights.
func (r Registry) hasSameWeights(name string, version int, m *models.Model) bool {
	stored, err := m.LoadLike(r.Path(name, version))
	if err != nil {
		return false
	}
	storedWeights, err := stored.Net.Weights()
	if err != nil {
		return false
	}
	weights, err := m.Net.Weights()
	if err != nil {
		return false
	}
	return reflect.DeepEqual(storedWeights, weights)
}

// compare loads the live version, and scores it and the candidate with the rule's Compare.
func (r Registry) compare(
	ctx context.Context, name string, candidate *models.Model, liveVersion int, rule Rule,
) (candidateScore, liveScore float64, err error) {
	if rule.Compare == nil {
		return 0, 0, errors.New("there is nothing to compare them on")
	}
	live, err := candidate.LoadLike(r.Path(name, liveVersion))
	if err != nil {
		return 0, 0, err
	}
	return rule.Compare(ctx, candidate, live)
}
