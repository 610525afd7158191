package dist

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestSendAroundARing(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		next, prev := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
		for _, n := range lengths {
			sent, x := Isend(ctx, g, ramp(g.Rank(), n), next, n), make([]int32, n)
			source, err := Recv(ctx, g, x, prev, n)
			if err := errors.Join(err, sent.Wait(ctx)); err != nil {
				return err
			}
			if source != prev || !slices.Equal(x, ramp(prev, n)) {
				return fmt.Errorf("rank %d got the wrong %d elements, from %d", g.Rank(), n, source)
			}
		}
		return nil
	})
}

func TestMessagesMatchByTagInOrder(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) (err error) {
		var works []*Work
		for i := range int64(6) {
			works = append(works, Isend(ctx, g, []int64{int64(g.Rank()), i}, 0, int(i%2)-1))
		}
		if err := g.Barrier(ctx); err != nil { // which passes the waiting messages
			return err
		}
		if g.Rank() == 0 {
			got := make([][]int64, g.Size())
			for i := range 6 * g.Size() {
				x := make([]int64, 2)
				source, err := Recv(ctx, g, x, AnyRank, -(i / (3 * g.Size())))
				if err != nil || int64(source) != x[0] {
					return fmt.Errorf("got %v from %d, with error %v", x, source, err)
				}
				got[source] = append(got[source], x[1])
			}
			for source, order := range got {
				if !slices.Equal(order, []int64{1, 3, 5, 0, 2, 4}) {
					return fmt.Errorf("the messages of rank %d came as %v", source, order)
				}
			}
		}
		for _, w := range works {
			err = errors.Join(err, w.Wait(ctx))
		}
		return err
	})
}

func TestMessageOutlivesItsSenderAndNeedsNoWait(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		const n = 300_000
		groups := joinAll(t, 3, nw.settings(3))
		x := make([]int32, n)
		w := Irecv(t.Context(), groups[1], x, AnyRank, 7)
		if w.Source() != AnyRank {
			t.Error("a source is known before the message")
		}
		succeed(t, Send(t.Context(), groups[0], ramp(0, n), 1, 7), groups[0].Close())
		<-w.Done()
		if w.Source() != 0 || !slices.Equal(x, ramp(0, n)) {
			t.Errorf("wrong message, from %d: %v", w.Source(), w.Wait(t.Context()))
		}
		// The ranks that are left carry on.
		w = Isend(t.Context(), groups[2], x, 1, 0)
		_, err := Recv(t.Context(), groups[1], make([]int32, n), 2, 0)
		succeed(t, err, w.Wait(t.Context()))
	})
}
