package retrain

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/tune"
)

// cores returns how many trials run at once, where 0 leaves that to the study, and the threads of each.
func (p *Plan) cores() (parallel, threads int) {
	if p.HeadOnly { // a head is too small to share out
		return cmp.Or(p.Study.Parallel, p.Threads), 1
	}
	if usual := p.Architecture.Traits().TrialThreads; usual > 0 {
		return p.Study.Parallel, cmp.Or(p.Threads, usual)
	}
	parallel = max(p.Study.Parallel, 1)
	share := max(runtime.GOMAXPROCS(0)/parallel, 1)
	return parallel, cmp.Or(p.Threads, share)
}

// search returns the best trial, whose Dir is the folder of its model, or of only its head.
func (p *Plan) search(ctx context.Context) (tune.Result[settings], error) {
	s, err := p.study(ctx)
	if err != nil {
		return tune.Result[settings]{}, err
	}
	if p.Remote != nil {
		return p.searchRemotely(ctx, s)
	}
	if p.HeadOnly {
		if err := p.extract(ctx); err != nil {
			return tune.Result[settings]{}, err
		}
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s.Parallel, _ = p.cores()
	s.Retries = 0 // a trial would only diverge again
	return s.Run(ctx, func(ctx context.Context, t *tune.Trial[settings]) error {
		return p.localTrial(ctx, t, abort)
	})
}

// study completes the job's study.
func (p *Plan) study(ctx context.Context) (tune.Study[settings], error) {
	s := p.Study
	key, err := p.key(ctx)
	if err != nil {
		return s, err
	}
	s.Key = key
	if s.Space == nil {
		s.Space = p.space
	}
	if err := p.checkSpace(s.Space); err != nil {
		return s, err
	}
	if s.Dir == "" {
		s.Dir = filepath.Join(p.Registry.Dir, ".searches", p.Name+"-"+p.searchID(s))
	}
	s.Metric = "accuracy"
	s.Steps = p.Epochs
	s.Seed = p.Seed
	if p.Start != nil { // or each night would try the same few settings
		s.Seed = mix.Key(s.Seed, uint64(p.Exposed))
	}
	return s, nil
}

// searchID names a search's folder. It covers the live version, so that once its winner is live, the same command is
// a new search. Stored searches are found by it, so the text that it hashes is spelled out, and never changes.
func (p *Plan) searchID(s tune.Study[settings]) string {
	scheduler := "<nil>"
	if asha, ok := s.Scheduler.(tune.ASHA); ok {
		scheduler = fmt.Sprintf("{%d %d %v}", asha.Grace, asha.Max, asha.Factor)
	}
	text := fmt.Sprintf("%s%d %d %d %s%s%t",
		s.Key, p.Live, p.Epochs, s.Trials, scheduler, string(s.Searcher), s.Repeatable)
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// checkSpace draws from a space, to refuse a setting that the recipe lacks before any trial runs.
func (p *Plan) checkSpace(space func(*tune.Draw) settings) error {
	var drawn settings
	probe := tune.Study[settings]{Space: func(d *tune.Draw) settings {
		drawn = space(d)
		return drawn
	}}
	if _, err := probe.Cells(); err != nil {
		return err
	}
	_, err := p.With(drawn)
	return err
}

// key describes all that a trial's score depends on, beside its own settings. Stored searches hold it.
func (p *Plan) key(ctx context.Context) (string, error) {
	digest, err := p.Data.Digest(ctx, p.Exposed)
	if err != nil {
		return "", err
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
		if p.first.Architecture.Library != "" { // whose configuration may be corrected while the weights stay
			if err := json.NewEncoder(h).Encode([]any{p.first.Preprocess, p.first.Labels}); err != nil {
				return "", err
			}
		}
		start = fmt.Sprintf("weights %x", h.Sum(nil)[:8])
	}
	return fmt.Sprintf("%s on %d rows (%s) with %d replayed, from %s with seed %d and settings %s",
		p.Architecture.Name, p.Exposed, digest, p.Replayed, start, p.Seed, p.Digest(p.Fixed, p.SpaceID)), nil
}
