package tune

import (
	"context"
	"errors"
)

// Ray runs each trial as a job of a Ray cluster, through its Jobs API.
type Ray struct {
	Address    string // "" means RAY_ADDRESS
	Token      string // "" means the one that Ray's own client would use
	WorkingDir string // if set, a folder to upload, in which the trials run
}

func (Ray) open(context.Context, site) (session, error) { return nil, errors.ErrUnsupported }
