package train

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/vision"
)

// Config says how to train. Every rank must give the same settings, but for Workers, Threads and the functions.
type Config struct {
	// A run that is resumed must keep these.

	BatchSize int // over all ranks; 0 means 32
	// Optimizer is SGD with learning rate 0.01, momentum 0.9 and weight decay 5e-4 if it is nil.
	// A cosine schedule with no Steps lasts for the whole run.
	Optimizer      optim.Optimizer
	LabelSmoothing float64
	Freeze         []string             // layers, or parts of the model, to leave as they are
	SyncBatchNorm  bool                 // take batch norm's statistics from the rows of all ranks
	Augment        *vision.Augmentation // nil means none
	Seed           uint64               // fixes the order of the samples, their crops and dropout
	NoShuffle      bool                 // keep the dataset's own order
	Lanes          int                  // of the order: see [data.Order]
	DataID         string               // identifies the data; by default, a checksum of its first samples

	// Balance weights each sample's loss inversely to the size of its class, as the weight of PyTorch's CrossEntropyLoss
	// would. Validation then gives [Score.Balanced], and that chooses the best model.
	Balance bool

	// HeadOnly trains only a classifier's last layer, on the [Features] that the rest gives, with no Augment or Freeze.
	// They are standardised, so rates do not depend on the backbone. Dir gets the whole model when the run ends.
	// The defaults are then 30 epochs of AdamW, with learning rate 0.001, weight decay 0.1 and a cosine schedule.
	HeadOnly bool

	// It may change these.

	Epochs     int                        // 0 means 3
	MaxSteps   int                        // stop after this many steps of the optimizer; 0 means no limit
	Accumulate int                        // run each batch in this many parts, to save memory; 0 means 1
	MaxSkips   int                        // how many damaged samples an epoch may leave out, over all ranks
	Validation data.Dataset[data.Example] // if set, it is scored after each epoch
	Workers    int                        // goroutines that load batches ahead; with 0, each is loaded between steps
	Threads    int                        // 0 means GOMAXPROCS
	Group      *dist.Group                // the ranks that share each batch; nil means this process alone

	// Dir, if set, is where rank 0 keeps the last model, the best, the checkpoints and the metrics.
	// A run resumes from what it finds there.
	Dir                string
	CheckpointEvery    int           // steps; 0 means only by time, and after each epoch
	CheckpointInterval time.Duration // 0 means five minutes
	LogEvery           int           // steps between lines of metrics; 0 means 50

	Progress func(Status)               // called after each step
	Notice   func(string)               // told of a resumption, a skipped sample or checkpoint, and other warnings
	Describe func(*models.Info, Status) // may add to what is saved with the model
}

// complete checks the settings, and fills in the defaults.
func (c *Config) complete(samples int) error {
	least := min(c.Epochs, c.MaxSteps, c.BatchSize, c.Accumulate, c.CheckpointEvery, c.LogEvery)
	if least < 0 || c.CheckpointInterval < 0 {
		return fmt.Errorf("epochs, steps, batch size, parts and intervals must not be negative, "+
			"found %d, %d, %d, %d, %d, %d and %v",
			c.Epochs, c.MaxSteps, c.BatchSize, c.Accumulate, c.CheckpointEvery, c.LogEvery, c.CheckpointInterval)
	}
	if samples == 0 {
		return errors.New("there are no samples to train on")
	}
	if c.Validation != nil && c.Validation.Len() == 0 {
		return errors.New("there are no samples to validate on")
	}

	if c.HeadOnly {
		c.Epochs = cmp.Or(c.Epochs, 30)
	}
	if c.HeadOnly && c.Optimizer == nil {
		c.Optimizer = optim.AdamW{LR: 0.001, WeightDecay: 0.1, Schedule: optim.Cosine{}}
	}
	c.Epochs = cmp.Or(c.Epochs, 3)
	c.BatchSize = cmp.Or(c.BatchSize, 32)
	c.Lanes = cmp.Or(c.Lanes, 16)
	c.Accumulate = cmp.Or(c.Accumulate, 1)
	c.LogEvery = cmp.Or(c.LogEvery, 50)
	c.CheckpointInterval = cmp.Or(c.CheckpointInterval, 5*time.Minute)
	if c.Optimizer == nil {
		c.Optimizer = optim.SGD{LR: 0.01, Momentum: 0.9, WeightDecay: 5e-4}
	}
	if c.Notice == nil {
		c.Notice = func(string) {}
	}
	_, err := c.Optimizer.Rule(0)
	return err
}

// A Status says how far training has come. But for Spent, it is the same on every rank.
type Status struct {
	Epoch      int   `json:"epoch"` // from 1
	Steps      int   `json:"steps"`
	TotalSteps int   `json:"-"`
	Samples    int   `json:"samples"`    // used so far, in all epochs
	Train      Score `json:"train"`      // on this epoch's batches so far, each taken before its step; it has no Top5
	Validation Score `json:"validation"` // the latest; it has no samples without validation data
	Best       Score `json:"best"`       // the most accurate of those, or for MSE and BCE, the least loss

	Spent Times `json:"-"` // by this rank, since it started
}

// Times says where the time of training went.
type Times struct {
	Data    time.Duration // waiting for batches
	Compute time.Duration
	Ranks   time.Duration // waiting for other ranks, and exchanging with them
	Other   time.Duration // validating and saving
}
