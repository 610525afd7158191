package tune

import (
	"context"
	"errors"
)

// Slurm runs each trial as a job of a Slurm cluster.
type Slurm struct {
	Options []string // Slurm's own, such as "--partition=gpu" and "--time=30"
}

func (Slurm) open(context.Context, site) (session, error) { return nil, errors.ErrUnsupported }
