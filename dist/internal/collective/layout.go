package collective

import "slices"

// A layout is what one rank derives from the placement of ranks on hosts. It alone, and never the
// transport, decides who combines what in which order.
type layout struct {
	rank        int
	hosts       [][]int // each host's ranks in order, and the hosts in order of their first rank
	hostOf      []int   // index into hosts, by rank
	all         []int   // all ranks, host by host
	local       []int   // this host's ranks
	localIndex  int     // this rank's index in local
	largestHost int     // in ranks

	// An all-reduce cuts its array into as many parts as the smallest host has ranks. On every host,
	// the i-th rank owns the i-th part: it is the one that reduces it.
	owners   int   // the number of parts
	coOwners []int // the owner of this rank's part on every host; nil if this rank owns none

	rounds []round // this rank's steps of the header exchange
}

func newLayout(rank, size int, hostName func(rank int) string) layout {
	l := layout{rank: rank, hostOf: make([]int, size), owners: size}
	hostIndex := map[string]int{}
	for r := range size {
		name := hostName(r)
		h, ok := hostIndex[name]
		if !ok {
			h = len(l.hosts)
			hostIndex[name] = h
			l.hosts = append(l.hosts, nil)
		}
		l.hostOf[r] = h
		l.hosts[h] = append(l.hosts[h], r)
	}

	l.all = slices.Concat(l.hosts...)
	l.local = l.hosts[l.hostOf[rank]]
	l.localIndex = slices.Index(l.local, rank)
	for _, ranks := range l.hosts {
		l.owners = min(l.owners, len(ranks))
		l.largestHost = max(l.largestHost, len(ranks))
	}
	if l.localIndex < l.owners {
		for _, ranks := range l.hosts {
			l.coOwners = append(l.coOwners, ranks[l.localIndex])
		}
	}
	l.rounds = planRounds(rank, l.hosts)
	return l
}

// hostAt returns the ranks of the host that lies shift places after this one, around the circle of hosts.
// shift may be negative, down to minus the number of hosts.
func (l *layout) hostAt(shift int) []int {
	n := len(l.hosts)
	return l.hosts[(l.hostOf[l.rank]+shift+n)%n]
}

// maxChildren is the most children that a rank has in treeLinks: two on other hosts, and two on its own.
const maxChildren = 4

// treeLinks returns this rank's parent in a broadcast from root, or -1, and appends its children to buffer.
//
// Each host has one gateway: the root on the root's host, and the first rank on any other. One binary tree joins the
// gateways, and another on each host joins its ranks below its gateway. So data enters each host once.
func (l *layout) treeLinks(root int, buffer []int) (parent int, children []int) {
	rootHost, ownHost := l.hostOf[root], l.hostOf[l.rank]
	gatewayOf := func(host int) int {
		if host == rootHost {
			return root
		}
		return l.hosts[host][0]
	}
	localRank := func(i int) int { return l.local[i] }

	gateway := gatewayOf(ownHost)
	if l.rank != gateway {
		return binaryTree(len(l.local), slices.Index(l.local, gateway), l.localIndex, localRank, buffer)
	}
	parent, children = binaryTree(len(l.hosts), rootHost, ownHost, gatewayOf, buffer)
	_, children = binaryTree(len(l.local), l.localIndex, l.localIndex, localRank, children)
	return parent, children
}

// binaryTree arranges the indices below n as a binary heap, rotated so that top is its root. It returns the rank at the
// parent of index i, or -1, and appends the ranks at i's children to buffer.
func binaryTree(n, top, i int, rankAt func(index int) int, buffer []int) (parent int, children []int) {
	position := (i - top + n) % n // in the heap

	parent = -1
	if position > 0 {
		parent = rankAt(((position-1)/2 + top) % n)
	}
	children = buffer
	for child := 2*position + 1; child <= 2*position+2 && child < n; child++ {
		children = append(children, rankAt((child+top)%n))
	}
	return parent, children
}

// PartBounds returns the bounds of the i-th of n parts of count elements. The lengths of the parts differ
// by at most one, and the longer ones come last.
func PartBounds(count, i, n int) (start, end int) {
	length := count / n
	shortParts := n - count%n
	start = i*length + max(i-shortParts, 0)
	end = (i+1)*length + max(i+1-shortParts, 0)
	return start, end
}

// part returns the i-th of n parts of x, as PartBounds cuts its elements.
func part(x []byte, elementSize, i, n int) []byte {
	start, end := PartBounds(len(x)/elementSize, i, n)
	return x[start*elementSize : end*elementSize]
}

// chunk returns size bytes of x from offset on, or as many of those as x has.
func chunk(x []byte, offset, size int) []byte { return x[min(offset, len(x)):min(offset+size, len(x))] }
