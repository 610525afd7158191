package transport

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/bits"
	"net/netip"
)

const idSize = 16

// An id is the unique name of a node, a process or a group.
type id [idSize]byte

func randomID() id {
	var x id
	_, _ = rand.Read(x[:]) // never fails
	return x
}

// derive hashes x and parts into a new id, so that ranks can agree on one without talking.
func (x id) derive(parts ...any) id {
	sum := sha256.Sum256(fmt.Append(x[:], parts...))
	return id(sum[:idSize])
}

func (x id) String() string { return hex.EncodeToString(x[:]) }

// thisProcess lets ranks find out that they are goroutines of one process.
var thisProcess = randomID().String()

// An Endpoint says how to reach a rank, and where it runs.
type Endpoint struct {
	ID      []byte         `json:"id"`      // new for each node, so that a stale endpoint fails the handshake
	Rank    int            `json:"rank"`    // in the whole job, not in a subgroup
	Addr    netip.AddrPort `json:"addr"`    // of its TCP listener
	Host    string         `json:"host"`    // equal for the ranks of one host
	Process string         `json:"process"` // equal for the ranks of one process
	Cores   []byte         `json:"cores"`   // its CPU affinity, as a big-endian bit mask
	Shares  bool           `json:"shares"`  // whether it can share memory with the ranks of its host
}

func (e Endpoint) valid() bool { return len(e.ID) == idSize && e.Addr.IsValid() }

// unixAddr returns the endpoint's address among Linux's abstract sockets, which vanish with their process.
func (e Endpoint) unixAddr() string { return "@gaggle-" + id(e.ID).String() }

// maxSharedChunk is the size of the largest buffer in shared memory.
const maxSharedChunk = 128 << 10

// hostChunk returns the size of the chunks that the ranks of rank's host pass to each other. It is small
// enough to stay in cache, and shrinks as ranks multiply, since every pair has its own buffers.
func hostChunk(endpoints []Endpoint, rank int) int {
	ranks, sharing := 0, 0
	for _, e := range endpoints {
		if e.Host == endpoints[rank].Host {
			ranks++
			if e.Shares {
				sharing++
			}
		}
	}

	log2Ranks := bits.Len(uint(ranks - 1)) // rounded up
	chunk := max(socketChunk>>log2Ranks, MinChunk)
	if sharing > 1 {
		return min(chunk, maxSharedChunk)
	}
	return chunk
}
