package collective

import "slices"

// radix is the most ranks that meet in one round of the opening.
const radix = 8

// A layout is what one rank derives from the placement of ranks on hosts. It alone, and never the
// transport, decides who combines what in which order.
type layout struct {
	rank   int
	hosts  [][]int // each host's ranks in order, and the hosts in order of their first rank
	hostOf []int   // index into hosts, by rank
	local  []int   // this host's ranks
	place  int     // this rank's index in local
	ring   []int   // all ranks, host by host
	// The first owners ranks of each host each reduce one part of an array. If this rank is one,
	// across holds the owner of the same part on every host.
	owners      int
	across      []int
	largestHost int // in ranks
	rounds      []round
}

// A round is one step of the opening. Afterwards a rank holds the values of from, combined in
// that order. It may be one of them; with none, it keeps what it had.
type round struct{ to, from []int }

func newLayout(rank, size int, host func(rank int) string) layout {
	l := layout{rank: rank, hostOf: make([]int, size), owners: size}
	index := map[string]int{}
	for r := range size {
		h, ok := index[host(r)]
		if !ok {
			h, index[host(r)], l.hosts = len(l.hosts), len(l.hosts), append(l.hosts, nil)
		}
		l.hostOf[r], l.hosts[h] = h, append(l.hosts[h], r)
	}
	l.local, l.ring = l.hosts[l.hostOf[rank]], slices.Concat(l.hosts...)
	for _, ranks := range l.hosts {
		l.owners, l.largestHost = min(l.owners, len(ranks)), max(l.largestHost, len(ranks))
	}
	if l.place = slices.Index(l.local, rank); l.place < l.owners {
		for _, ranks := range l.hosts {
			l.across = append(l.across, ranks[l.place])
		}
	}
	l.rounds = openingRounds(rank, l.hosts)
	return l
}

// hostAt returns the ranks of the host that lies d after this one, around the circle of hosts.
func (l *layout) hostAt(d int) []int { return l.hosts[(l.hostOf[l.rank]+d+len(l.hosts))%len(l.hosts)] }

// openingRounds plans a tree. Teams report to their first rank, within a host until one rank
// speaks for it. The last few tell each other, and the result goes back down.
func openingRounds(rank int, sets [][]int) []round {
	all := slices.Concat(sets...)
	if len(all) == len(sets) {
		sets = [][]int{all}
	}
	if len(all) == 1 {
		return nil
	}
	if len(sets) == 1 && len(all) <= radix {
		return []round{{to: without(all, rank), from: all}}
	}
	var team []int
	leaders := make([][]int, len(sets))
	for i, set := range sets {
		for t := range slices.Chunk(set, radix) {
			leaders[i] = append(leaders[i], t[0])
			if slices.Contains(t, rank) {
				team = t
			}
		}
	}
	switch {
	case team[0] != rank:
		return []round{{to: team[:1], from: team[:1]}}
	case len(team) == 1:
		return openingRounds(rank, leaders)
	}
	return slices.Concat([]round{{from: team}}, openingRounds(rank, leaders), []round{{to: team[1:]}})
}

func without(ranks []int, rank int) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(r int) bool { return r == rank })
}

// relatives returns this rank's parent, or -1, and appends its children in a broadcast from root.
// One binary tree joins the hosts and another the ranks of each, so data enters a host once.
func (l *layout) relatives(root int, children []int) (int, []int) {
	entry := func(host int) int {
		if host == l.hostOf[root] {
			return root
		}
		return l.hosts[host][0]
	}
	home, parent := l.hostOf[l.rank], -1
	if l.rank == entry(home) {
		parent, children = binaryTree(len(l.hosts), l.hostOf[root], home, entry, children)
	}
	up, children := binaryTree(len(l.local), slices.Index(l.local, entry(home)), l.place,
		func(i int) int { return l.local[i] }, children)
	return max(parent, up), children
}

// binaryTree arranges n places with top at the root, and returns the ranks around place i.
func binaryTree(n, top, i int, rankAt func(int) int, children []int) (parent int, _ []int) {
	i, parent = (i-top+n)%n, -1
	if i > 0 {
		parent = rankAt(((i-1)/2 + top) % n)
	}
	for child := 2*i + 1; child < min(2*i+3, n); child++ {
		children = append(children, rankAt((child+top)%n))
	}
	return parent, children
}

// part returns the i-th of n runs of x, whose lengths differ by at most one element.
// The longer ones come last.
func part(x []byte, elementSize, i, n int) []byte {
	start, end := Span(len(x)/elementSize, i, n)
	return x[start*elementSize : end*elementSize]
}

// Span returns the bounds of the i-th of n runs of count elements, as part cuts them.
func Span(count, i, n int) (start, end int) {
	each, short := count/n, n-count%n
	return i*each + max(i-short, 0), (i+1)*each + max(i+1-short, 0)
}
