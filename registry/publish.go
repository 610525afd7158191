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

// Publish stores a model as the next version of a name, and makes it live if the rule allows, unless the name is
// pinned or the model was rolled back.
// Publishers take turns, so each is compared with the version that it would really replace.
// If one was killed after it stored this very model and before that went live, its version is used.
func (r Registry) Publish(ctx context.Context, name string, m *models.Model, rule Rule) (Outcome, error) {
	if err := m.Check(); err != nil {
		return Outcome{}, err
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return Outcome{}, err
	}
	defer unlock()

	p := &publication{Registry: r, name: name, model: m, rule: rule}
	if err := p.read(); err != nil {
		return Outcome{}, err
	}
	p.figures = rule.apply(ctx, &p.outcome, m, r.Path(name, p.live.Version))
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}

	err = atomicfile.WriteDir(r.Path(name, p.outcome.Version), p.store)
	if err != nil && !errors.Is(err, errCopy) {
		return Outcome{}, err
	}
	if len(p.outcome.Reasons()) > 0 {
		return p.outcome, nil
	}
	if err := r.setLive(name, p.live.promoted(p.outcome.Version), &p.holds); err != nil {
		return p.outcome, fmt.Errorf("version %d is stored, but not live: %w", p.outcome.Version, err)
	}
	p.outcome.Promoted, p.outcome.forced = true, false
	return p.outcome, nil
}

// A publication is a call of Publish that holds its name's lock.
type publication struct {
	Registry
	name  string
	model *models.Model
	rule  Rule

	versions []int
	live     pointer // the zero one if it is missing or damaged
	holds    holds
	outcome  Outcome
	figures  any
}

// errCopy abandons the folder of a model that the registry has had before.
var errCopy = errors.New("the model is a copy")

// read finds the name's state, and begins the outcome.
func (p *publication) read() error {
	var err error
	p.versions, err = p.Versions(p.name)
	if err != nil {
		return err
	}
	p.live, err = readPointer(p.nameDir(p.name))
	if errors.Is(err, jsonfile.ErrNewer) {
		return err
	}
	p.outcome = Outcome{Version: highestVersion(p.versions, p.live) + 1, Previous: p.live.Version, forced: p.rule.Force}
	if err != nil && !errors.Is(err, ErrNoLive) {
		p.outcome.NotCompared = err
		p.live = pointer{} // a forced promotion replaces the damaged pointer
	}

	p.holds, err = p.readHolds(p.name, p.live)
	switch {
	case errors.Is(err, jsonfile.ErrNewer):
		return err
	case err != nil:
		p.outcome.held = line("any pin or rollback is unknown until this file is mended or removed: " + err.Error())
	case p.holds.Pinned:
		p.outcome.held = line(fmt.Sprintf("%s is pinned to version %d", p.name, p.live.Version))
	}
	for _, v := range p.holds.BeenLive { // whose folders may have been removed by hand
		p.outcome.Version = max(p.outcome.Version, v.Version+1)
	}
	return nil
}

// store fills the new version's folder, and completes the reasons, since saving gives the weights their checksum.
// If nothing is to be stored, it returns errCopy, and the outcome names the original.
func (p *publication) store(dir string) error {
	stored := *p.model
	stored.Published = time.Now().UTC().Truncate(time.Second)
	if err := stored.Save(dir); err != nil {
		return err
	}
	sum, err := weightsChecksum(dir)
	if err != nil {
		return err
	}

	original, reason := p.rolledBack(sum)
	if original != 0 {
		p.outcome.held = line(reason) + p.outcome.held
	}
	reasons := p.outcome.Reasons()
	if p.rule.Once && len(reasons) > 0 {
		if newest := p.outcome.Version - 1; original == 0 && newest != p.live.Version && p.hasSameWeights(newest, sum) {
			original = newest
		}
		if original != 0 {
			p.outcome.Version = original
			return errCopy
		}
	}
	if newest := p.outcome.Version - 1; len(reasons) == 0 && p.wasCutShort(newest, dir) {
		p.outcome.Version = newest
		return errCopy
	}
	if err := p.storeFloat(); err != nil {
		return err
	}
	return writeVerdict(dir, storedVerdict{Verdict: Verdict{Reasons: reasons, Figures: p.figures}, Inputs: p.rule.Inputs})
}

// rolledBack returns the version whose rollback the model would undo, given its weights' checksum, and says so in
// words; or else 0.
func (p *publication) rolledBack(sum string) (version int, reason string) {
	if p.rule.Force && !p.rule.Once {
		return 0, ""
	}
	version, reason = p.holds.rolledBack(liveVersion{SHA256: sum, Inputs: p.rule.Inputs}, p.live.Version)
	o := p.outcome
	if version != 0 || !p.rule.Once || o.Previous == 0 || o.NotCompared != nil || o.Score < o.PreviousScore {
		return version, reason
	}

	// The model is no worse than the live one, so the Gaggle that stored these weights will have made them live.
	for _, v := range p.holds.Unexplained {
		if v.SHA256 == sum {
			const text = "it has the weights of version %d, which was rolled back or never promoted"
			return v.Version, fmt.Sprintf(text, v.Version)
		}
	}
	return 0, ""
}

// highestVersion returns the highest number that a name has used, or 0.
// The pointer may remember versions that are not stored any more.
func highestVersion(stored []int, live pointer) int {
	return slices.Max(slices.Concat(stored, live.Earlier, []int{live.Version, live.Newest}))
}

// hasSameWeights reports whether a stored version can be loaded, and has the model's weights, given their checksum.
func (p *publication) hasSameWeights(version int, sum string) bool {
	stored, err := p.model.LoadLike(p.Path(p.name, version))
	if err != nil || stored.Precision != p.model.Precision {
		return false
	}
	if stored.Precision == models.Int8 { // whose Weights lack those of 8 bits
		return identify(p.Path(p.name, version), version).SHA256 == sum
	}
	storedWeights, err := stored.Net.Weights()
	if err != nil {
		return false
	}
	weights, err := p.model.Net.Weights()
	if err != nil {
		return false
	}
	return reflect.DeepEqual(storedWeights, weights)
}
