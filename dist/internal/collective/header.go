package collective

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
)

// The header exchange is an all-reduce over a tree. Ranks report in teams to each team's first rank, its leader, and
// the leaders do so in turn, within each host until one rank speaks for it and then across hosts. The last few send
// to each other, and the result goes back down. Everything that is sent starts with the header, which encodes the call,
// and each receiver compares that with its own. The tree is the same for every call, so ranks that made different
// calls still meet, and fail at once instead of waiting for each other.

// teamSize is the most ranks that meet in one round of the header exchange.
const teamSize = 8

// A round is one rank's step of the header exchange. It sends its value to the ranks in to. Its new value is then
// those of the ranks in from, combined in that order. It may be one of them; with none, it keeps what it had.
type round struct{ to, from []int }

// planRounds returns rank's rounds in the exchange among the ranks of sets, which at first are the hosts.
// A team never spans two sets, until each set is down to one rank.
func planRounds(rank int, sets [][]int) []round {
	all := slices.Concat(sets...)
	if len(all) == 1 {
		return nil
	}
	if len(all) == len(sets) {
		sets = [][]int{all}
	}
	if len(sets) == 1 && len(all) <= teamSize {
		others := slices.DeleteFunc(slices.Clone(all), func(r int) bool { return r == rank })
		return []round{{to: others, from: all}}
	}

	var ownTeam []int
	leaders := make([][]int, len(sets))
	for i, set := range sets {
		for team := range slices.Chunk(set, teamSize) {
			leaders[i] = append(leaders[i], team[0])
			if slices.Contains(team, rank) {
				ownTeam = team
			}
		}
	}

	if leader := ownTeam[:1]; leader[0] != rank {
		return []round{{to: leader, from: leader}}
	}
	amongLeaders := planRounds(rank, leaders)
	if len(ownTeam) == 1 {
		return amongLeaders
	}
	up := []round{{from: ownTeam}}
	down := []round{{to: ownTeam[1:]}}
	return slices.Concat(up, amongLeaders, down)
}

// begin starts every collective, and returns once all ranks are known to have made the same call.
// On the way it combines their payloads with f, and leaves the result in payload.
//
// Collectives check their arguments only after this. So if all ranks make one bad call, all get an error
// and the group survives; and a rank alone in its mistake does not leave the others waiting.
func (c *Comm) begin(ctx context.Context, next call, payload []byte, f reduce.Func) error {
	c.call = next
	c.call.number = uint32(c.mesh.Begin(ctx, &c.call))
	if err := c.mesh.Check(); err != nil {
		return err
	}

	b := c.exchanged[:headerSize+len(payload)]
	c.call.putHeader(b)
	copy(b[headerSize:], payload)
	if err := c.exchange(b, f); err != nil {
		return err
	}
	copy(payload, b[headerSize:])
	return nil
}

// payloadBuffer returns n bytes of the place from which begin sends its payload. A payload built there needs no copy.
func (c *Comm) payloadBuffer(n int) []byte { return c.exchanged[headerSize:][:n] }

// sync is a barrier within the current collective: it exchanges the header again.
func (c *Comm) sync() error { return c.exchange(c.exchanged[:headerSize], nil) }

// exchange runs this rank's rounds on b, which is a header and then a payload. It combines the payload in place.
func (c *Comm) exchange(b []byte, f reduce.Func) error {
	header := b[:headerSize]
	for _, r := range c.rounds {
		for _, to := range r.to {
			c.mesh.Send(to, b)
		}
		for _, from := range r.from {
			if from != c.rank {
				c.mesh.Borrow(from, len(b), header)
			}
		}
		if err := c.mesh.Wait(); err != nil {
			return err
		}

		for _, from := range r.from {
			if from != c.rank && !bytes.HasPrefix(c.mesh.Borrowed(from), header) {
				theirs := parseHeader([headerSize]byte(c.mesh.Borrowed(from)))
				return c.failDisagreement(from, "called", &c.call, theirs)
			}
		}
		c.fold(b[headerSize:], r.from, headerSize, f)
		c.release(r.from)
	}
	return nil
}

// failDisagreement breaks the group because this rank and another differ. It names the lower rank first,
// so that the error does not depend on which of the two noticed.
func (c *Comm) failDisagreement(other int, verb string, ours, theirs fmt.Stringer) error {
	first := fmt.Sprintf("%s %s %v", c.mesh.Name(c.rank), verb, ours)
	second := fmt.Sprintf("%s %s %v", c.mesh.Name(other), verb, theirs)
	if other < c.rank {
		first, second = second, first
	}
	return c.mesh.Fail(fmt.Errorf("ranks disagree: %s, but %s", first, second))
}
