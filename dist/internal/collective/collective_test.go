package collective

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The collectives themselves are tested in package dist. These check plans too large to run.

func eachPlacement(t *testing.T, test func(t *testing.T, layouts []layout)) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		hostOf, hosts := make([]string, 1+random.IntN(150)), 1+random.IntN(1<<random.IntN(9))
		for r := range hostOf {
			hostOf[r] = fmt.Sprint(random.IntN(hosts))
		}
		var layouts []layout
		for r := range hostOf {
			layouts = append(layouts, newLayout(r, len(hostOf), func(r int) string { return hostOf[r] }))
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, layouts) })
	}
}

func TestHeaderExchangeCombinesEveryRankOnceInOneOrder(t *testing.T) {
	eachPlacement(t, func(t *testing.T, layouts []layout) {
		wires := map[[2]int]chan []int{}
		for _, l := range layouts {
			for _, r := range l.rounds {
				for _, to := range r.to {
					wires[[2]int{l.rank, to}] = make(chan []int, 1)
				}
			}
		}
		results := make(chan []int)
		for _, l := range layouts {
			go func() {
				held := []int{l.rank}
				for _, r := range l.rounds {
					for _, to := range r.to {
						wires[[2]int{l.rank, to}] <- held
					}
					var parts [][]int
					for _, from := range r.from {
						if from == l.rank {
							parts = append(parts, held)
						} else {
							parts = append(parts, <-wires[[2]int{from, l.rank}])
						}
					}
					if parts != nil {
						held = slices.Concat(parts...)
					}
				}
				results <- held
			}()
		}
		for range layouts {
			if got := <-results; !slices.Equal(got, layouts[0].all) {
				t.Errorf("a rank combined %v, want %v", got, layouts[0].all)
			}
		}
	})
}

func TestBroadcastEntersEachHostOnce(t *testing.T) {
	eachPlacement(t, func(t *testing.T, layouts []layout) {
		root := len(layouts) / 2
		reached, crossings := []int{root}, 0
		for i := 0; i < len(reached) && i <= len(layouts); i++ {
			l := layouts[reached[i]]
			_, children := l.treeLinks(root, nil)
			for _, child := range children {
				if parent, _ := layouts[child].treeLinks(root, nil); parent != l.rank {
					t.Errorf("rank %d sends to %d, which listens to %d", l.rank, child, parent)
				}
				if l.hostOf[child] != l.hostOf[l.rank] {
					crossings++
				}
			}
			reached = append(reached, children...)
		}
		if len(reached) != len(layouts) || crossings != len(layouts[0].hosts)-1 {
			t.Errorf("reached %d of %d ranks in %d crossings", len(reached), len(layouts), crossings)
		}
	})
}

func FuzzCall(f *testing.F) {
	f.Add([]byte{byte(allReduce), 0, byte(tensor.F32), 2, 5})
	f.Fuzz(func(t *testing.T, b []byte) {
		var header, again [headerSize]byte
		copy(header[:], b)
		c := parseHeader(header)
		if c.putHeader(again[:]); again != header || c.String() == "" {
			t.Errorf("%x became %x", header, again)
		}
	})
}

func FuzzSpec(f *testing.F) {
	f.Add(tensorSpec{tensor.F32, []int{3, 4}}.encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		var encoded [specSize]byte
		copy(encoded[:], b)
		got, err := parseSpec(encoded, 1)
		end := 16 + 8*len(got.shape)
		if err == nil && (slices.Min(got.shape) < 0 || !bytes.Equal(got.encode()[8:end], encoded[8:end])) {
			t.Errorf("accepted %v", got)
		}
	})
}
