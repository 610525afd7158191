package main

// #include "gaggle.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/tensor"
)

var errNoSuchCall = errors.New("there is no such call")

// An arrayCall is a collective whose result is a new tensor.
type arrayCall func(ctx context.Context, g *dist.Group, input tensor.Tensor, root int) (tensor.Tensor, error)

// arrayCalls has the calls that gaggle_array takes.
var arrayCalls = map[C.int64_t]arrayCall{
	C.GAGGLE_BROADCAST_ARRAY: dist.BroadcastTensor,
	C.GAGGLE_SCATTER_ROWS:    dist.ScatterRows,
	C.GAGGLE_GATHER_ROWS:     dist.GatherRows,
}

// A mode says whether a request is run to its end, or only started.
type mode int

const (
	blocking mode = iota
	background
)

// dispatchers has an instance of dispatchAs for each element type.
var dispatchers = [...]func(context.Context, *dist.Group, *C.gaggle_request, mode) (*dist.Work, error){
	tensor.Bool: dispatchAs[bool],
	tensor.I8:   dispatchAs[int8],
	tensor.I16:  dispatchAs[int16],
	tensor.I32:  dispatchAs[int32],
	tensor.I64:  dispatchAs[int64],
	tensor.U8:   dispatchAs[uint8],
	tensor.U16:  dispatchAs[uint16],
	tensor.U32:  dispatchAs[uint32],
	tensor.U64:  dispatchAs[uint64],
	tensor.F16:  dispatchAs[tensor.Float16],
	tensor.BF16: dispatchAs[tensor.BFloat16],
	tensor.F32:  dispatchAs[float32],
	tensor.F64:  dispatchAs[float64],
}

// dispatch hands a request to package dist. It returns a Work only in the background mode.
func dispatch(ctx context.Context, g *dist.Group, r *C.gaggle_request, m mode) (*dist.Work, error) {
	if r.dtype < 1 || int(r.dtype) >= len(dispatchers) {
		return nil, fmt.Errorf("there is no type %d", r.dtype)
	}
	return dispatchers[r.dtype](ctx, g, r, m)
}

// dispatchAs is dispatch for a request whose elements are of type T.
func dispatchAs[T tensor.Element](ctx context.Context, g *dist.Group, r *C.gaggle_request, m mode) (*dist.Work, error) {
	pieces := piecesOf(r)
	buffers := make([][]T, len(pieces))
	for i, p := range pieces {
		buffers[i] = unsafe.Slice((*T)(p.data), p.length)
	}
	dst, src := buffers[:r.writes], buffers[r.writes:]
	copyOverlapping(r.call, g.Rank(), dst, src)

	if m == background {
		return startCall(ctx, g, r, first(buffers), dst, src)
	}
	return nil, runCall(ctx, g, r, first(buffers), dst, src)
}

// piecesOf returns the pieces that follow a request in memory.
func piecesOf(r *C.gaggle_request) []C.gaggle_piece {
	end := unsafe.Add(unsafe.Pointer(r), C.sizeof_gaggle_request)
	return unsafe.Slice((*C.gaggle_piece)(end), r.writes+r.reads)
}

// runCall runs a request. The buffers that it writes are dst, and those that it only reads are src. For a call that
// has a single buffer, x is that one, whichever kind it is.
func runCall[T tensor.Element](ctx context.Context, g *dist.Group, r *C.gaggle_request, x []T, dst, src [][]T) error {
	op := dist.Op(r.op)
	rank := int(r.rank)
	switch r.call {
	case C.GAGGLE_BARRIER:
		return g.Barrier(ctx)
	case C.GAGGLE_ALL_REDUCE:
		return dist.AllReduce(ctx, g, x, op)
	case C.GAGGLE_REDUCE:
		return dist.Reduce(ctx, g, x, op, rank)
	case C.GAGGLE_BROADCAST:
		return dist.Broadcast(ctx, g, x, rank)
	case C.GAGGLE_ALL_GATHER:
		return dist.AllGather(ctx, g, dst, first(src))
	case C.GAGGLE_GATHER:
		return dist.Gather(ctx, g, dst, first(src), rank)
	case C.GAGGLE_SCATTER:
		return dist.Scatter(ctx, g, first(dst), src, rank)
	case C.GAGGLE_REDUCE_SCATTER:
		return dist.ReduceScatter(ctx, g, first(dst), src, op)
	case C.GAGGLE_ALL_TO_ALL:
		return dist.AllToAll(ctx, g, dst, src)
	case C.GAGGLE_WEIGHTED_AVERAGE:
		switch arrays := any(dst).(type) {
		case [][]float32:
			return dist.WeightedAverage(ctx, g, float64(r.weight), arrays...)
		case [][]float64:
			return dist.WeightedAverage(ctx, g, float64(r.weight), arrays...)
		}
		return fmt.Errorf("a weighted average takes float32 or float64, found %v", tensor.DTypeOf[T]())
	}
	return errNoSuchCall
}

// startCall is like runCall, but starts the request in the background.
func startCall[T tensor.Element](
	ctx context.Context, g *dist.Group, r *C.gaggle_request, x []T, dst, src [][]T,
) (*dist.Work, error) {
	op := dist.Op(r.op)
	rank := int(r.rank)
	switch r.call {
	case C.GAGGLE_BARRIER:
		return g.Ibarrier(ctx), nil
	case C.GAGGLE_ALL_REDUCE:
		return dist.IallReduce(ctx, g, x, op), nil
	case C.GAGGLE_REDUCE:
		return dist.Ireduce(ctx, g, x, op, rank), nil
	case C.GAGGLE_BROADCAST:
		return dist.Ibroadcast(ctx, g, x, rank), nil
	case C.GAGGLE_ALL_GATHER:
		return dist.IallGather(ctx, g, dst, first(src)), nil
	case C.GAGGLE_GATHER:
		return dist.Igather(ctx, g, dst, first(src), rank), nil
	case C.GAGGLE_SCATTER:
		return dist.Iscatter(ctx, g, first(dst), src, rank), nil
	case C.GAGGLE_REDUCE_SCATTER:
		return dist.IreduceScatter(ctx, g, first(dst), src, op), nil
	case C.GAGGLE_ALL_TO_ALL:
		return dist.IallToAll(ctx, g, dst, src), nil
	case C.GAGGLE_SEND:
		return dist.Isend(ctx, g, x, rank, int(r.tag)), nil
	case C.GAGGLE_RECV:
		return dist.Irecv(ctx, g, x, rank, int(r.tag)), nil
	}
	return nil, errNoSuchCall
}

// first returns the first buffer, or nil if there is none.
func first[T any](buffers [][]T) []T {
	if len(buffers) == 0 {
		return nil
	}
	return buffers[0]
}

// copyOverlapping replaces with a copy each source that overlaps a destination, since the call could overwrite it
// before reading it. The exception is a rank's own share of an all-gather or a reduce-scatter, which package dist
// can take in place.
func copyOverlapping[T any](call C.int64_t, rank int, dst, src [][]T) {
	for i, s := range src {
		srcStart, srcEnd := addressRange(s)
		for j, d := range dst {
			dstStart, dstEnd := addressRange(d)
			overlaps := srcStart < dstEnd && dstStart < srcEnd
			ownShare := (call == C.GAGGLE_ALL_GATHER && j == rank) || (call == C.GAGGLE_REDUCE_SCATTER && i == rank)
			inPlace := ownShare && srcStart == dstStart
			if overlaps && !inPlace {
				src[i] = slices.Clone(s)
				break
			}
		}
	}
}

// addressRange returns where a slice's elements begin and end in memory.
func addressRange[T any](s []T) (start, end uintptr) {
	var element T
	start = uintptr(unsafe.Pointer(unsafe.SliceData(s)))
	return start, start + uintptr(len(s))*unsafe.Sizeof(element)
}
