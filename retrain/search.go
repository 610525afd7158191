package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/tune"
)

// workersOr returns the loader's workers that the command asked for, or else a default.
func (p *plan) workersOr(byDefault int) int {
	if p.command.Workers != nil {
		return *p.command.Workers
	}
	return byDefault
}

// cores returns how many trials run at once, where 0 leaves that to the study, and the threads of each.
func (p *plan) cores() (parallel, threads int) {
	if p.HeadOnly { // a head is too small to share out
		return cmp.Or(p.Parallel, p.command.Threads), 1
	}
	if usual := traits.Of(p.architecture).TrialThreads; usual > 0 {
		return p.Parallel, cmp.Or(p.command.Threads, usual)
	}
	parallel = max(p.Parallel, 1)
	share := max(runtime.GOMAXPROCS(0)/parallel, 1)
	return parallel, cmp.Or(p.command.Threads, share)
}

// search returns the best trial, whose Dir is the folder of its model, or of only its head.
func (p *plan) search(ctx context.Context, s tune.Study[settings]) (tune.Result[settings], error) {
	if p.command.Remote != nil {
		return p.searchRemotely(ctx, s)
	}
	if p.HeadOnly {
		if err := p.extract(ctx); err != nil {
			return tune.Result[settings]{}, err
		}
	}
	if err := p.scoreLive(ctx); err != nil {
		return tune.Result[settings]{}, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.Parallel, _ = p.cores()
	s.Retries = 0 // a trial would only diverge again
	return s.Run(ctx, func(ctx context.Context, t *tune.Trial[settings]) error {
		return p.localTrial(ctx, t, abort)
	})
}

// study completes the recipe's study.
func (p *plan) study(ctx context.Context) (tune.Study[settings], error) {
	s, err := p.recipe.Study()
	if err != nil {
		return s, err
	}
	s.Key, err = p.key(ctx, s.Key)
	if err != nil {
		return s, err
	}
	s.Metric = p.metric()
	s.Steps = p.Epochs
	s.Seed = p.Seed
	if p.Start != nil { // or each night would try the same few settings
		s.Seed = mix.Key(s.Seed, uint64(p.Exposed))
	}
	return s, nil
}

// searchID names a search's folder. It covers the live version, so that once its winner is live, the same command is
// a new search. Stored searches are found by it, so the text that it hashes is spelled out, and never changes.
func (p *plan) searchID(s tune.Study[settings]) string {
	scheduler := "<nil>"
	if asha, ok := s.Scheduler.(tune.ASHA); ok {
		scheduler = fmt.Sprintf("{%d %d %v}", asha.Grace, asha.Max, asha.Factor)
	}
	text := fmt.Sprintf("%s%d %d %d %s%s%t",
		s.Key, p.Live, p.Epochs, s.Trials, scheduler, string(s.Searcher), s.Repeatable)
	if len(s.Start) > 0 {
		text += fmt.Sprint(s.Start)
	}
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// key describes all that a trial's score depends on, beside its own settings. Stored searches hold it.
func (p *plan) key(ctx context.Context, recipeKey string) (string, error) {
	digest, err := p.Data.Digest(ctx, p.Exposed)
	if err != nil {
		return "", err
	}
	if p.rare != nil {
		recipeKey += fmt.Sprintf(", balanced for %q", p.rare)
	}
	start := "scratch"
	if p.first != nil {
		weights, err := p.first.Net.Weights()
		if err != nil {
			return "", err
		}
		h := sha256.New()
		if err := safetensors.Write(h, weights); err != nil {
			return "", err
		}
		// A configuration may be corrected while the weights stay, and a stored head must not meet other features.
		if p.first.Architecture.Library != "" || p.HeadOnly {
			if err := json.NewEncoder(h).Encode([]any{p.first.Preprocess, p.first.Labels}); err != nil {
				return "", err
			}
		}
		start = fmt.Sprintf("weights %x", h.Sum(nil)[:8])
	}
	return p.withRows(fmt.Sprintf("%s on %d rows (%s) with %d replayed, from %s with seed %d and settings %s",
		p.architecture.Name, p.Exposed, digest, p.Replayed, start, p.Seed, recipeKey))
}
