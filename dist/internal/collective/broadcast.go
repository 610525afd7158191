package collective

import (
	"context"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	// maxInlineRooted is the longest array that a broadcast or a reduce sends as the payload of the header exchange.
	// It is small because every rank then both sends and receives that much, where a tree would need one of the two.
	maxInlineRooted = 1 << 10
	// broadcastChunk is how much of a longer broadcast a rank receives before it passes that on.
	broadcastChunk = 512 << 10
)

// Broadcast copies the root's x to every rank.
func (c *Comm) Broadcast(ctx context.Context, x []byte, dtype tensor.DType, root int) error {
	next := call{kind: broadcast, dtype: dtype, root: root, size: len(x)}
	if len(x) <= maxInlineRooted {
		return c.beginFromRoot(ctx, next, x)
	}
	if err := c.beginFromRoot(ctx, next, nil); err != nil {
		return err
	}
	return c.treeBroadcast(x, root)
}

// beginFromRoot begins a collective that has a root, checks the root, and copies the root's short x to every rank.
// The header exchange can only combine payloads, so the other ranks give zeros and it combines them by bitwise or.
func (c *Comm) beginFromRoot(ctx context.Context, next call, x []byte) error {
	payload := c.payloadBuffer(len(x))
	if c.rank == next.root {
		copy(payload, x)
	} else {
		clear(payload)
	}

	or := reduce.For(tensor.U8, reduce.Or).Combine
	if err := c.begin(ctx, next, payload, or); err != nil {
		return err
	}
	if err := c.checkRoot(); err != nil {
		return err
	}
	if c.rank != next.root {
		copy(x, payload)
	}
	return nil
}

// treeBroadcast sends x down the tree of [layout.treeLinks] as a pipeline. In each step a rank receives one chunk from
// its parent while it sends the chunk before to its children, so all levels of the tree work at once.
func (c *Comm) treeBroadcast(x []byte, root int) error {
	parent, children := c.treeLinks(root, c.children)
	var received []byte // in the step before
	for offset := 0; offset < len(x) || len(received) > 0; offset += broadcastChunk {
		for _, child := range children {
			c.mesh.Send(child, received)
		}
		received = chunk(x, offset, broadcastChunk)
		if parent >= 0 {
			c.mesh.Recv(parent, received)
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}
	}
	return nil
}
