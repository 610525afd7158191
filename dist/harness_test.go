package dist

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// patience is the timeout where none should be reached.
const patience = time.Minute

// A network places ranks on pretended hosts, all of which are this one.
type network struct {
	name    string
	tcpOnly bool
	host    func(rank int) int
}

func together(int) int { return 0 }

// uneven gives 7 ranks hosts of 4 and 3, and 3 ranks hosts of 2 and 1, none of them contiguous.
func uneven(rank int) int { return rank % 2 }

var (
	shm      = network{"shm", false, together}
	tcp      = network{"tcp", true, together}
	mixed    = network{"mixed", false, uneven}
	networks = []network{shm, tcp, mixed}
)

func (nw network) settings(size int) func(rank int) settings {
	st := new(store.Memory)
	return func(rank int) settings {
		return settings{store: st, oneHost: true, Config: transport.Config{
			Rank: rank, Size: size, Timeout: patience, TCPOnly: nw.tcpOnly, Host: fmt.Sprint("host", nw.host(rank)),
		}}
	}
}

// run fails the test if any rank does.
func (nw network) run(t *testing.T, size int, f func(context.Context, *Group) error) {
	t.Helper()
	if err := runLocal(t.Context(), size, nw.settings(size), f); err != nil {
		t.Fatal(err)
	}
}

func eachNetwork(t *testing.T, test func(*testing.T, network)) {
	for _, nw := range networks {
		t.Run(nw.name, func(t *testing.T) {
			t.Parallel()
			test(t, nw)
		})
	}
}

func eachGroup(t *testing.T, f func(context.Context, *Group) error) {
	eachNetwork(t, func(t *testing.T, nw network) {
		for _, size := range []int{1, 2, 3, 4, 7} {
			t.Run(fmt.Sprint(size), func(t *testing.T) { nw.run(t, size, f) })
		}
	})
}

// each runs f for every rank at once, and returns their errors.
func each(size int, f func(rank int) error) []error {
	errs := make([]error, size)
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() { errs[rank] = f(rank) })
	}
	ranks.Wait()
	return errs
}

// joinAll returns groups that stay open until the test ends.
func joinAll(t *testing.T, size int, settingsOf func(int) settings) []*Group {
	t.Helper()
	groups := make([]*Group, size)
	t.Cleanup(func() {
		for _, g := range groups {
			if g != nil {
				succeed(t, g.Close())
			}
		}
	})
	succeed(t, each(size, func(rank int) (err error) {
		groups[rank], err = settingsOf(rank).join(t.Context())
		return err
	})...)
	return groups
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// allMention checks that each of errs has all of the words.
func allMention(t *testing.T, errs []error, words ...string) {
	t.Helper()
	for i, err := range errs {
		for _, word := range words {
			if err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("error %d is %v, want it to mention %q", i, err, word)
			}
		}
	}
}

// sumRanks checks that an all-reduce works on g.
func sumRanks(ctx context.Context, g *Group) error {
	x := []int32{int32(g.Rank()) + 1}
	if err := AllReduce(ctx, g, x, Sum); err != nil {
		return err
	}
	if want := int32(g.Size() * (g.Size() + 1) / 2); x[0] != want {
		return fmt.Errorf("rank %d has sum %d, want %d", g.Rank(), x[0], want)
	}
	return nil
}
