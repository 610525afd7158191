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

var arrayCalls = map[C.int64_t]func(context.Context, *dist.Group, tensor.Tensor, int) (tensor.Tensor, error){
	C.GAGGLE_BROADCAST_ARRAY: dist.BroadcastTensor, C.GAGGLE_SCATTER_ROWS: dist.ScatterRows, C.GAGGLE_GATHER_ROWS: dist.GatherRows,
}

var byType = [...]func(context.Context, *dist.Group, *C.gaggle_request, bool) (*dist.Work, error){
	tensor.Bool: typed[bool], tensor.I8: typed[int8], tensor.I16: typed[int16], tensor.I32: typed[int32], tensor.I64: typed[int64],
	tensor.U8: typed[uint8], tensor.U16: typed[uint16], tensor.U32: typed[uint32], tensor.U64: typed[uint64],
	tensor.F16: typed[tensor.Float16], tensor.BF16: typed[tensor.BFloat16], tensor.F32: typed[float32], tensor.F64: typed[float64],
}

// dispatch runs a request, or starts it in the background.
func dispatch(ctx context.Context, g *dist.Group, r *C.gaggle_request, background bool) (*dist.Work, error) {
	if r.dtype < 1 || int(r.dtype) >= len(byType) {
		return nil, fmt.Errorf("there is no type %d", r.dtype)
	}
	return byType[r.dtype](ctx, g, r, background)
}

func typed[T tensor.Element](ctx context.Context, g *dist.Group, r *C.gaggle_request, background bool) (*dist.Work, error) {
	all := make([][]T, r.writes+r.reads)
	for i, p := range unsafe.Slice((*C.gaggle_piece)(unsafe.Add(unsafe.Pointer(r), C.sizeof_gaggle_request)), len(all)) {
		all[i] = unsafe.Slice((*T)(p.data), p.length)
	}
	dst, src := all[:r.writes], all[r.writes:]
	separate(r.call, g.Rank(), dst, src)
	if background {
		return start(ctx, g, r, first(all), dst, src)
	}
	return nil, run(ctx, g, r, first(all), dst, src)
}

// run and start take x for the calls that have one array.
func run[T tensor.Element](ctx context.Context, g *dist.Group, r *C.gaggle_request, x []T, dst, src [][]T) error {
	switch op, rank := dist.Op(r.op), int(r.rank); r.call {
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

func start[T tensor.Element](ctx context.Context, g *dist.Group, r *C.gaggle_request, x []T, dst, src [][]T) (*dist.Work, error) {
	switch op, rank := dist.Op(r.op), int(r.rank); r.call {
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

func first[T any](pieces [][]T) []T {
	if len(pieces) == 0 {
		return nil
	}
	return pieces[0]
}

// separate copies each source that the call could overwrite before reading it. A rank's own piece may be in place.
func separate[T any](call C.int64_t, rank int, dst, src [][]T) {
	for i, s := range src {
		for j, d := range dst {
			size := unsafe.Sizeof(*new(T))
			from, to := uintptr(unsafe.Pointer(unsafe.SliceData(s))), uintptr(unsafe.Pointer(unsafe.SliceData(d)))
			overlap := from < to+uintptr(len(d))*size && to < from+uintptr(len(s))*size
			own := call == C.GAGGLE_ALL_GATHER && j == rank || call == C.GAGGLE_REDUCE_SCATTER && i == rank
			if overlap && (!own || from != to) {
				src[i] = slices.Clone(s)
				break
			}
		}
	}
}
