// Package retrain keeps an image classifier up to date as its data grows. [Run] is one night of that cycle, as
// "gaggle tune --data" runs it:
//
//  1. It starts from the live model, or on the first night from trained weights or a new network. A class that is new
//     in the data is added to the model.
//  2. It searches for the settings that best teach that model the samples it has not seen, beside some old ones.
//     One sample in five is kept for validation, for good.
//  3. It stores the winner in a registry, and makes it live unless it is worse than the live model, in all or at one
//     class. A server of that registry then swaps to it.
//
// All that a night needs to know of earlier ones is in the registry, so a program calls Run with the same [Config]
// each time. A night that was cut short keeps its finished trials, and the next call resumes it.
package retrain

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
)

// Config describes a night. Only Data and Registry are required.
type Config struct {
	// Data is all the samples to date, such as packages data/folder and data/source open. A folder's files may come
	// and go. Any other dataset must grow only at its end, and should name its classes: see [data.Labels].
	Data     data.Dataset[data.Example]
	Registry registry.Registry
	Name     string // of the model in the registry; "" means "model"

	// Init names trained weights, in any form that [models.Open] takes. They get a last layer for the data's classes.
	// While no version is live, a night starts from Init or from New. With neither, it trains [models.Default].
	Init string
	// New returns a model with random weights, such as [models.New] and [models.Custom] make. Each trial calls it,
	// perhaps while others do. Later nights need only the graph that is stored with the live version.
	New func(classes int, seed uint64) (*models.Model, error)
	// Restart starts from Init or New even if a version is live, and trains on all the data.
	// The winner is still compared with the live version.
	Restart bool

	// HeadOnly trains only the last layer of Init or of the live model. The rest runs once for each image, on the
	// night that it arrives: see [train.Extract].
	HeadOnly bool
	// Balance gives each class the same weight, however rare, and judges by balanced accuracy.
	// A night that adds a rare class does so anyway, and so do later ones until the class has grown.
	Balance bool
	// Replay is the share of the samples that the live model has seen that are trained on again. If it is nil, that is
	// all with HeadOnly, a quarter or more of a folder, and none of other data.
	Replay   *float64
	MaxSkips int // how many damaged samples an epoch may leave out

	// Space draws how a trial trains: its batch size, optimizer, augmentation and so on. Run itself sets Epochs, Seed,
	// Validation, HeadOnly, Balance, MaxSkips, Threads, Workers and Notice, and Group and Dir must stay empty.
	// If it is nil, the optimizer and the ranges of its settings suit the model, as in "gaggle tune --data".
	Space    func(*tune.Draw) train.Config
	Trials   int           // 0 means 8, or one for each cell of the space's grids
	Epochs   int           // the most that a trial takes, since poor ones are stopped early; 0 means 10
	Parallel int           // trials at once, which never changes the winner; 0 means what suits the model
	Budget   time.Duration // after which the search ends with its best so far; 0 means never
	Seed     uint64

	// Validation, if set, is a curated set on which the winner and the live model are judged. Its files are never
	// trained on. The trials are still ranked on their share of Data.
	Validation data.Dataset[data.Example]
	MinRecall  float64 // a winner must get this share of each class right to go live
	Margin     float64 // and must beat the live model's accuracy by this much
	Force      bool    // make the winner live however it scores

	// Quantize stores the winner in int8, and has the gate judge that. The next night trains on from its float weights.
	// A winner that loses too much accuracy stays in float32: see [quantize.Images].
	Quantize bool

	Device nn.Device    // nil means the CPU
	Notice func(string) // if set, it is told what the night starts from, and of warnings, one at a time
}

// Run runs a night. It is no error if the winner is refused, or if nothing is new: the [Result] says so.
func Run(ctx context.Context, c Config) (Result, error) {
	if err := c.check(); err != nil {
		return Result{}, err
	}
	p, err := newPlan(ctx, c)
	if err != nil {
		return Result{}, err
	}
	if p.command.TrialOf != "" {
		return Result{}, p.remoteTrial(ctx)
	}

	p.announce()
	var r Result
	if len(p.Train) == 0 {
		r.Previous = p.Live
	} else {
		r, err = p.Run(ctx)
	}
	r.Samples, r.Replayed = p.Samples, p.Replayed
	return r, err
}

// check refuses the settings that no night could honour.
func (c *Config) check() error {
	isShare := func(x float64) bool { return 0 <= x && x <= 1 } // and so is no NaN
	switch {
	case c.Data == nil || c.Registry.Dir == "":
		return errors.New("a night needs Data, and a Registry with a Dir")
	case c.Init != "" && c.New != nil:
		return errors.New("a night starts from Init or from New, and both are set")
	case min(c.Trials, c.Epochs, c.Parallel, c.MaxSkips) < 0 || c.Budget < 0:
		return fmt.Errorf("expected nothing negative, found Trials %d, Epochs %d, Parallel %d, MaxSkips %d and Budget %v",
			c.Trials, c.Epochs, c.Parallel, c.MaxSkips, c.Budget)
	case !isShare(c.MinRecall) || !isShare(c.Margin):
		return fmt.Errorf("expected MinRecall and Margin from 0 to 1, found %v and %v", c.MinRecall, c.Margin)
	case c.Replay != nil && !isShare(*c.Replay):
		return fmt.Errorf("expected Replay from 0 to 1, found %v", *c.Replay)
	}
	return nil
}
