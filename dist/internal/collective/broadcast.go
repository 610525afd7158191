package collective

import (
	"context"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	// maxSpread is the longest array to or from a root that travels with the header, for which every rank sends as much.
	maxSpread = 1 << 10
	// stageSize is how much of a longer broadcast a rank receives before it passes that on.
	stageSize = 512 << 10
)

// Broadcast copies the root's x to every rank.
func (c *Comm) Broadcast(ctx context.Context, x []byte, dtype tensor.DType, root int) error {
	what := call{kind: broadcast, dtype: dtype, root: root, size: len(x)}
	if len(x) <= maxSpread {
		return c.openFromRoot(ctx, what, x)
	}
	if err := c.openFromRoot(ctx, what, nil); err != nil {
		return err
	}
	return c.sendDownTree(x, root)
}

func (c *Comm) sendDownTree(x []byte, root int) error {
	parent, children := c.relatives(root, c.children)
	var last []byte
	for at := 0; at < len(x) || len(last) > 0; at += stageSize {
		for _, child := range children {
			c.mesh.Send(child, last)
		}
		last = chunk(x, at, stageSize)
		if parent >= 0 {
			c.mesh.Recv(parent, last)
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// openFromRoot opens a collective that has a root, and gives every rank the root's short x.
func (c *Comm) openFromRoot(ctx context.Context, what call, x []byte) error {
	payload := c.payload(len(x))
	if c.rank == what.root {
		copy(payload, x)
	} else {
		clear(payload)
	}
	err := c.open(ctx, what, payload, reduce.For(tensor.U8, reduce.Or).Combine) // the others give zeros
	if err == nil {
		err = c.checkRoot()
	}
	if err == nil && c.rank != what.root {
		copy(x, payload)
	}
	return err
}
