package link

import (
	"context"

	"github.com/gaggle-ml/gaggle/tensor"
)

// QuantizeUnchecked returns a *models.Model in int8 that is calibrated on one row of inputs, and compared with its
// source on none. It is only fit for measuring speed. Package quantize sets it.
var QuantizeUnchecked func(ctx context.Context, model any, inputs map[string]tensor.Tensor, threads int) (any, error)
