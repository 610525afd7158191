package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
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
	// Once spares a repeated job from piling up copies: a model that does not go live is not stored again if the
	// newest version, which is not live either, has the same weights.
	Once bool
}

// An Outcome says what Publish did.
type Outcome struct {
	Version  int
	Promoted bool
	Previous int // the version that was live, or 0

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
	live, err := readPointer(filepath.Join(r.Dir, name))
	if errors.Is(err, jsonfile.ErrNewer) {
		return Outcome{}, err
	}
	first := errors.Is(err, ErrNoLive)
	o := Outcome{Version: slices.Max(slices.Concat(versions, live.Earlier, []int{live.Version, live.Newest})) + 1, Previous: live.Version}
	if err == nil {
		o.Score, o.PreviousScore, o.NotCompared = r.compare(ctx, name, m, live.Version, rule)
	} else if !first {
		live, o.NotCompared = pointer{}, err
	}
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}

	promote := first || rule.Force || o.NotCompared == nil && o.Score >= o.PreviousScore
	if newest := o.Version - 1; rule.Once && !promote && newest != live.Version && r.holds(name, newest, m) {
		o.Version = newest
		return o, nil
	}
	stored := *m
	stored.Published = time.Now().UTC().Truncate(time.Second)
	if err := atomicfile.WriteDir(r.Path(name, o.Version), stored.Save); err != nil {
		return Outcome{}, err
	}
	if promote {
		if err := r.point(name, live.next(o.Version)); err != nil {
			return o, fmt.Errorf("version %d is stored, but not live: %w", o.Version, err)
		}
		o.Promoted = true
	}
	return o, nil
}

// holds reports whether a version has m's weights.
func (r Registry) holds(name string, version int, m *models.Model) bool {
	stored, err := m.LoadLike(r.Path(name, version))
	if err != nil {
		return false
	}
	a, errA := stored.Net.Weights()
	b, errB := m.Net.Weights()
	return errA == nil && errB == nil && reflect.DeepEqual(a, b)
}

func (r Registry) compare(ctx context.Context, name string, m *models.Model, version int, rule Rule) (float64, float64, error) {
	if rule.Compare == nil {
		return 0, 0, errors.New("there is nothing to compare them on")
	}
	live, err := m.LoadLike(r.Path(name, version))
	if err != nil {
		return 0, 0, err
	}
	return rule.Compare(ctx, m, live)
}

// Promote makes a stored version live, once it has checked that the version loads and answers.
func (r Registry) Promote(ctx context.Context, name string, version int) error {
	_, err := r.repoint(ctx, name, func(live pointer, _ error) (pointer, error) { return live.next(version), nil })
	return err
}

// Rollback makes live again the version that the live one replaced, and returns it.
func (r Registry) Rollback(ctx context.Context, name string) (int, error) {
	return r.repoint(ctx, name, func(live pointer, err error) (pointer, error) {
		n := len(live.Earlier)
		if err != nil {
			return live, err
		} else if n == 0 {
			return live, fmt.Errorf("no version of %s was live before version %d", name, live.Version)
		}
		return pointer{Version: live.Earlier[n-1], Earlier: live.Earlier[:n-1], Newest: live.Newest}, nil
	})
}

// repoint gives change the current pointer, or the zero one and the reason that it cannot be read.
func (r Registry) repoint(ctx context.Context, name string, change func(pointer, error) (pointer, error)) (int, error) {
	versions, err := r.Versions(name)
	if err != nil {
		return 0, err
	} else if len(versions) == 0 {
		return 0, fmt.Errorf("there is no model named %s in %s", name, r.Dir)
	}
	unlock, err := r.lock(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unlock()
	live, err := readPointer(filepath.Join(r.Dir, name))
	if errors.Is(err, jsonfile.ErrNewer) {
		return 0, err
	} else if err != nil {
		live = pointer{}
	}
	if live, err = change(live, err); err != nil {
		return 0, err
	}
	m, err := models.Load(r.Path(name, live.Version))
	if err != nil && !slices.Contains(versions, live.Version) {
		err = fmt.Errorf("it is not stored, and the newest is %d", versions[len(versions)-1])
	} else if err == nil {
		err = m.Check()
	}
	if err != nil && !errors.Is(err, models.ErrCustom) {
		return 0, fmt.Errorf("version %d of %s cannot go live: %w", live.Version, name, err)
	}
	return live.Version, r.point(name, live)
}

func (r Registry) lock(ctx context.Context, name string) (unlock func(), err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return atomicfile.Lock(ctx, filepath.Join(r.Dir, name))
}

func (p pointer) next(version int) pointer {
	if p.Version != 0 && p.Version != version {
		p.Earlier = append(p.Earlier, p.Version)
	}
	p.Version = version
	return p
}

func (r Registry) point(name string, p pointer) error {
	p.Format = format
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(r.Dir, name, liveFile), append(text, '\n'))
}
