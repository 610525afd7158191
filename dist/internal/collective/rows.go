package collective

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	maxDims  = 64 // as in NumPy
	formSize = 8 * (2 + maxDims)
)

// A form is a tensor's type and shape, as one rank describes them to another.
type form struct {
	dtype tensor.DType
	shape []int
}

func (f form) String() string { return fmt.Sprintf("%v%v", f.dtype, f.shape) }

func (f form) encode() []byte {
	b := make([]byte, formSize)
	b[0] = byte(f.dtype)
	binary.LittleEndian.PutUint64(b[8:], uint64(len(f.shape)))
	for i, n := range f.shape[:min(len(f.shape), maxDims)] {
		binary.LittleEndian.PutUint64(b[16+8*i:], uint64(n))
	}
	return b
}

// parseForm accepts only the form of a tensor with at least that many dimensions.
func parseForm(b [formSize]byte, least uint64) (form, error) {
	f, dims := form{dtype: tensor.DType(b[0])}, binary.LittleEndian.Uint64(b[8:])
	if dims < least || dims > maxDims {
		return f, fmt.Errorf("expected a tensor of %d to %d dimensions, found %d", least, maxDims, dims)
	}
	for i := range dims {
		f.shape = append(f.shape, int(binary.LittleEndian.Uint64(b[16+8*i:])))
	}
	_, err := tensor.ByteSize(f.dtype, f.shape)
	return f, err
}

func (f form) zeros() (tensor.Tensor, error) {
	size, err := tensor.ByteSize(f.dtype, f.shape)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return tensor.FromBytes(f.dtype, f.shape, make([]byte, size))
}

// alloc returns a tensor with that many rows of f, and the bytes in a row.
func (f form) alloc(rows int) (t tensor.Tensor, rowSize int, err error) {
	t, err = form{f.dtype, append([]int{rows}, f.shape[1:]...)}.zeros()
	return t, len(t.Bytes()) / max(rows, 1), err
}

// openWithForm opens a collective, and returns the form of the root's t.
func (c *Comm) openWithForm(ctx context.Context, what call, t tensor.Tensor, leastDims uint64) (form, error) {
	described := form{t.DType(), t.Shape()}.encode()
	if err := c.openFromRoot(ctx, what, described); err != nil {
		return form{}, err
	}
	f, err := parseForm([formSize]byte(described), leastDims)
	if err != nil {
		return f, fmt.Errorf("dist: %v: %w", &c.call, err)
	}
	return f, nil
}

// BroadcastTensor returns the root's t to the root, and a copy to the others.
func (c *Comm) BroadcastTensor(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	f, err := c.openWithForm(ctx, call{kind: broadcastTensor, root: root}, t, 0)
	if err != nil {
		return tensor.Tensor{}, err
	}
	if c.rank != root {
		if t, err = f.zeros(); err != nil {
			return tensor.Tensor{}, c.mesh.Fail(err)
		}
	}
	if err := c.sendDownTree(t.Bytes(), root); err != nil {
		return tensor.Tensor{}, err
	}
	return t, nil
}

// ScatterRows returns a copy of this rank's run of the rows of the root's t.
func (c *Comm) ScatterRows(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	f, err := c.openWithForm(ctx, call{kind: scatterRows, root: root}, t, 1)
	if err != nil {
		return tensor.Tensor{}, err
	}
	rows, n := f.shape[0], c.mesh.Size()
	start, end := Span(rows, c.rank, n)
	share, _, err := f.alloc(end - start)
	if err != nil {
		return tensor.Tensor{}, c.mesh.Fail(err)
	}
	if c.rank != root {
		c.mesh.Recv(root, share.Bytes())
	} else if len(t.Bytes()) > 0 {
		for r := range n {
			if run := part(t.Bytes(), len(t.Bytes())/rows, r, n); r == root {
				copy(share.Bytes(), run)
			} else {
				c.mesh.Send(r, run)
			}
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return tensor.Tensor{}, err
	}
	return share, nil
}

// GatherRows returns to the root the rows of every rank's t, in rank order.
func (c *Comm) GatherRows(ctx context.Context, t tensor.Tensor, root int) (tensor.Tensor, error) {
	if err := c.openFromRoot(ctx, call{kind: gatherRows, root: root}, nil); err != nil {
		return tensor.Tensor{}, err
	}
	own := form{t.DType(), t.Shape()}
	if c.rank != root {
		c.mesh.Send(root, own.encode())
		err := c.mesh.Wait()
		if err == nil {
			err = c.agree() // so that every rank hears if the root objects
		}
		if err == nil {
			c.mesh.Send(root, t.Bytes())
			err = c.mesh.Wait()
		}
		return tensor.Tensor{}, err
	}
	rows, total, err := c.countRows(own)
	if err != nil {
		return tensor.Tensor{}, err
	}
	whole, rowSize, err := own.alloc(total)
	if err != nil {
		return tensor.Tensor{}, c.mesh.Fail(fmt.Errorf("%v: %w", &c.call, err))
	}
	if err := c.agree(); err != nil {
		return tensor.Tensor{}, err
	}
	rest := whole.Bytes()
	for r, n := range rows {
		if r == root {
			copy(rest, t.Bytes())
		} else {
			c.mesh.Recv(r, rest[:n*rowSize])
		}
		rest = rest[n*rowSize:]
	}
	if err := c.mesh.Wait(); err != nil {
		return tensor.Tensor{}, err
	}
	return whole, nil
}

// countRows is the root's hearing of each rank's form, which may differ from its own only in rows.
func (c *Comm) countRows(own form) (rows []int, total int, err error) {
	if _, err := parseForm([formSize]byte(own.encode()), 1); err != nil {
		return nil, 0, c.badForm(c.rank, err)
	}
	described := make([][formSize]byte, c.mesh.Size())
	for r := range described {
		if r == c.rank {
			copy(described[r][:], own.encode())
		} else {
			c.mesh.Recv(r, described[r][:])
		}
	}
	if err := c.mesh.Wait(); err != nil {
		return nil, 0, err
	}
	for r, b := range described {
		f, err := parseForm(b, 1)
		switch {
		case err != nil:
			return nil, 0, c.badForm(r, err)
		case f.dtype != own.dtype || !slices.Equal(f.shape[1:], own.shape[1:]):
			return nil, 0, c.disagree(r, "gave GatherRows", own, f)
		case f.shape[0] > math.MaxInt-total:
			return nil, 0, c.badForm(r, fmt.Errorf("%v has too many rows", f))
		}
		rows, total = append(rows, f.shape[0]), total+f.shape[0]
	}
	return rows, total, nil
}

func (c *Comm) badForm(rank int, err error) error {
	return c.mesh.Fail(fmt.Errorf("%s gave %v a bad tensor: %w", c.mesh.Name(rank), &c.call, err))
}
