package collective

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// In these collectives, a receiver does not know the type and shape of what it will get. So a tensorSpec
// travels first, and the receiver allocates the result.

// beginWithSpec begins a collective, and returns to every rank the spec of the root's t.
func (c *Comm) beginWithSpec(ctx context.Context, next call, t tensor.Tensor, minDims uint64) (tensorSpec, error) {
	encoded := specOf(t).encode()
	if err := c.beginFromRoot(ctx, next, encoded); err != nil {
		return tensorSpec{}, err
	}
	spec, err := parseSpec([specSize]byte(encoded), minDims)
	if err != nil {
		return tensorSpec{}, fmt.Errorf("dist: %v: %w", &c.call, err)
	}
	return spec, nil
}

// BroadcastTensor returns the root's t to the root, and a copy to the others.
func (c *Comm) BroadcastTensor(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	spec, err := c.beginWithSpec(ctx, call{kind: broadcastTensor, root: root}, t, 0)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if c.rank != root {
		t, err = spec.zeros()
		if err != nil {
			return tensor.Tensor{}, c.mesh.Fail(err)
		}
	}
	if err := c.treeBroadcast(t.Bytes(), root); err != nil {
		return tensor.Tensor{}, err
	}
	return t, nil
}

// ScatterRows cuts the rows of the root's t into a part for each rank, and returns a copy of this rank's.
func (c *Comm) ScatterRows(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	spec, err := c.beginWithSpec(ctx, call{kind: scatterRows, root: root}, t, 1)
	if err != nil {
		return tensor.Tensor{}, err
	}
	rows, size := spec.shape[0], c.mesh.Size()
	start, end := PartBounds(rows, c.rank, size)
	own, err := spec.withRows(end - start).zeros()
	if err != nil {
		return tensor.Tensor{}, c.mesh.Fail(err)
	}

	if c.rank != root {
		c.mesh.Recv(root, own.Bytes())
	} else if whole := t.Bytes(); len(whole) > 0 {
		rowSize := len(whole) / rows
		copy(own.Bytes(), part(whole, rowSize, root, size))
		for r := range size {
			if r != root {
				c.mesh.Send(r, part(whole, rowSize, r, size))
			}
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return tensor.Tensor{}, err
	}
	return own, nil
}

// GatherRows returns to the root the rows of every rank's t, in rank order.
//
// Each rank sends the root its spec, and the root checks them and allocates the result. All ranks then sync, so that
// if the root fails, every rank's call fails. Only then do they send their rows.
func (c *Comm) GatherRows(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	if err := c.beginFromRoot(ctx, call{kind: gatherRows, root: root}, nil); err != nil {
		return tensor.Tensor{}, err
	}
	if c.rank != root {
		return tensor.Tensor{}, c.sendRows(t, root)
	}
	return c.receiveRows(t)
}

// sendRows is GatherRows on a rank other than the root.
func (c *Comm) sendRows(t tensor.Tensor, root int) error {
	c.mesh.Send(root, specOf(t).encode())
	if err := c.mesh.Wait(); err != nil {
		return err
	}
	if err := c.sync(); err != nil {
		return err
	}
	c.mesh.Send(root, t.Bytes())
	return c.mesh.Wait()
}

// receiveRows is GatherRows on the root.
func (c *Comm) receiveRows(t tensor.Tensor) (tensor.Tensor, error) {
	own := specOf(t)
	counts, total, err := c.receiveRowCounts(own)
	if err != nil {
		return tensor.Tensor{}, err
	}
	whole, err := own.withRows(total).zeros()
	if err != nil {
		return tensor.Tensor{}, c.mesh.Fail(fmt.Errorf("%v: %w", &c.call, err))
	}
	if err := c.sync(); err != nil {
		return tensor.Tensor{}, err
	}

	rest := whole.Bytes()
	rowSize := len(rest) / max(total, 1)
	for r, rows := range counts {
		if r == c.rank {
			copy(rest, t.Bytes())
		} else {
			c.mesh.Recv(r, rest[:rows*rowSize])
		}
		rest = rest[rows*rowSize:]
	}
	if err := c.mesh.Wait(); err != nil {
		return tensor.Tensor{}, err
	}
	return whole, nil
}

// receiveRowCounts receives each rank's spec on the root, and returns how many rows each has.
// It breaks the group if one differs from the root's own in anything else.
func (c *Comm) receiveRowCounts(own tensorSpec) (counts []int, total int, err error) {
	encoded := make([][specSize]byte, c.mesh.Size())
	encoded[c.rank] = [specSize]byte(own.encode())
	if _, err := parseSpec(encoded[c.rank], 1); err != nil {
		return nil, 0, c.failBadTensor(c.rank, err)
	}

	for r := range encoded {
		if r != c.rank {
			c.mesh.Recv(r, encoded[r][:])
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return nil, 0, err
	}

	for r, b := range encoded {
		spec, err := parseSpec(b, 1)
		switch {
		case err != nil:
			return nil, 0, c.failBadTensor(r, err)
		case spec.dtype != own.dtype || !slices.Equal(spec.shape[1:], own.shape[1:]):
			return nil, 0, c.failDisagreement(r, "gave GatherRows", own, spec)
		case spec.shape[0] > math.MaxInt-total:
			return nil, 0, c.failBadTensor(r, fmt.Errorf("%v has too many rows", spec))
		}
		counts = append(counts, spec.shape[0])
		total += spec.shape[0]
	}
	return counts, total, nil
}

// failBadTensor breaks the group because of the tensor that a rank gave.
func (c *Comm) failBadTensor(rank int, err error) error {
	return c.mesh.Fail(fmt.Errorf("%s gave %v a bad tensor: %w", c.mesh.Name(rank), &c.call, err))
}
