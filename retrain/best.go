package retrain

import (
	"context"
	"errors"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/searchdir"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/tune"
)

// A bestTrial is the result of a night's search. Its Dir holds its model, or only its head.
type bestTrial struct {
	tune.Result[settings]
	id string // of the search

	// published notes what became of the winner, after which the search's weights may be pruned.
	published func(registry.Outcome)
}

// findBest runs the night's search, or resumes it.
func (p *plan) findBest(ctx context.Context) (bestTrial, error) {
	s, err := p.study(ctx)
	if err != nil {
		return bestTrial{}, err
	}
	best := bestTrial{id: p.searchID(s), published: func(registry.Outcome) {}}
	inRegistry := s.Dir == ""
	night := searchdir.Night{Live: p.Live}
	if p.FromExisting {
		night.From = p.Live
	}
	if inRegistry {
		s.Dir = searchdir.Path(p.Registry.Dir, p.Name, best.id)
		if err := searchdir.Note(s.Dir, night); err != nil {
			return best, err
		}
	}

	best.Result, err = p.search(ctx, s)
	if err != nil {
		return best, err
	}
	outOfTime := s.Budget > 0 && len(best.Trials) < s.Trials // so the same command would run the other trials
	if inRegistry {
		best.published = func(o registry.Outcome) {
			night.Done, night.Version, night.Promoted = !outOfTime, o.Version, o.Promoted
			_ = searchdir.Note(s.Dir, night) // if this fails, the weights only stay until another version is live
		}
	}
	if !isModel(best.Dir) {
		p.Notice(fmt.Sprintf("The weights of trial %d, which won, were removed, so it runs again.", best.Trial))
		err = p.repeat(ctx, s.Dir, best.Result)
	}
	return best, err
}

// repeat trains a search's best trial again, here, as its journal describes it, and saves the same epoch.
func (p *plan) repeat(ctx context.Context, searchDir string, best tune.Result[settings]) error {
	unlock, err := atomicfile.TryLock(searchDir)
	if err != nil {
		return err
	}
	defer unlock()

	epoch := 0
	t := trial{drawn: best.Params, names: best.Config, seed: best.Seed, epochs: firstEpochs(best.Steps)}
	m, err := p.bestEpoch(ctx, t, func(float64) bool {
		epoch++
		return epoch == best.BestStep
	})
	if err != nil {
		return err
	}
	if m == nil {
		return errors.New("the best trial diverged when it ran again: remove " + searchDir + " to search afresh")
	}
	return p.save(ctx, m, best.Dir)
}
