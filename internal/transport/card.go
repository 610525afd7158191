package transport

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/big"
	"math/bits"
	"net/netip"
)

// An id tells a node, a process or a group from all others.
type id [16]byte

func randomID() (x id) {
	_, _ = rand.Read(x[:]) // never fails
	return x
}

// derive returns the id that every rank gets from the same parts.
func (x id) derive(parts ...any) id {
	sum := sha256.Sum256(fmt.Append(x[:], parts...))
	return id(sum[:len(x)])
}

func (x id) String() string { return hex.EncodeToString(x[:]) }

var thisProcess = randomID().String()

// A Card says how to reach a rank, and where it runs.
type Card struct {
	ID      []byte         `json:"id"`   // new for each node, so that a stale card reaches nobody
	Rank    int            `json:"rank"` // in the job
	Addr    netip.AddrPort `json:"addr"`
	Host    string         `json:"host"`
	Process string         `json:"process"`
	Cores   []byte         `json:"cores"`  // a big-endian set of those that it may run on
	Shares  bool           `json:"shares"` // memory, with the ranks of its host
}

func (c Card) valid() bool { return len(c.ID) == len(id{}) && c.Addr.IsValid() }

// localName is the card's address among Linux's abstract sockets, which vanish with their process.
func (c Card) localName() string { return "@gaggle-" + id(c.ID).String() }

// hostChunk returns the size of the pieces that the ranks of a host pass to each other. It is small
// enough to stay in cache, and shrinks as ranks multiply, since every pair has its own buffers.
func hostChunk(cards []Card, rank int) int {
	ranks, sharing := 0, 0
	for _, c := range cards {
		if c.Host == cards[rank].Host {
			ranks++
			if c.Shares {
				sharing++
			}
		}
	}
	chunk := max(socketChunk>>bits.Len(uint(ranks-1)), MinChunk)
	if sharing > 1 {
		return min(chunk, 128<<10)
	}
	return chunk
}

func hostPace(cards []Card, rank int) pace {
	me, ranks, cores := cards[rank], 0, new(big.Int)
	for r, c := range cards {
		if r != rank && c.Process == me.Process {
			return paceGoroutine
		}
		if c.Host == me.Host {
			ranks++
			cores.Or(cores, new(big.Int).SetBytes(c.Cores))
		}
	}
	for _, word := range cores.Bits() {
		ranks -= bits.OnesCount(uint(word))
	}
	if ranks > 0 {
		return paceYield
	}
	return paceSpin
}
