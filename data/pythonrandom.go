package data

import "math/bits"

// A pythonRandom is Python's random.Random: the Mersenne Twister, seeded from an integer's 32-bit words.
type pythonRandom struct {
	state [624]uint32
	next  int // the word of state that gives the next number
}

// newPythonRandom seeds the generator as MT19937's init_by_array does, whose constants these are.
func newPythonRandom(seed int64) *pythonRandom {
	magnitude := uint64(max(seed, -seed))
	key := []uint32{uint32(magnitude)}
	if high := uint32(magnitude >> 32); high != 0 {
		key = append(key, high)
	}

	r := &pythonRandom{}
	s, n := &r.state, len(r.state)
	spread := func(i int) uint32 { return s[i-1] ^ s[i-1]>>30 }
	s[0] = 19650218
	for i := 1; i < n; i++ {
		s[i] = 1812433253*spread(i) + uint32(i)
	}
	// The first n rounds mix the key into the state, and the rest stir it.
	for round := range 2*n - 1 {
		i := 1 + round%(n-1)
		if round < n {
			j := round % len(key)
			s[i] = (s[i] ^ spread(i)*1664525) + key[j] + uint32(j)
		} else {
			s[i] = (s[i] ^ spread(i)*1566083941) - uint32(i)
		}
		if i == n-1 {
			s[0] = s[i]
		}
	}
	s[0] = 1 << 31
	return r
}

// uint32 returns the next number. It twists one word of the state, and tempers it.
func (r *pythonRandom) uint32() uint32 {
	s, i, n := &r.state, r.next, len(r.state)
	joined := s[i]&(1<<31) | s[(i+1)%n]&(1<<31-1)
	y := s[(i+397)%n] ^ joined>>1 ^ (joined&1)*0x9908b0df
	s[i] = y
	r.next = (i + 1) % n

	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// shuffle is random.shuffle, for fewer than 2³² elements: Fisher-Yates, drawing each index by rejection.
func (r *pythonRandom) shuffle(x []int) {
	for n := len(x); n > 1; n-- {
		j := n
		for j >= n {
			j = int(r.uint32() >> (32 - bits.Len(uint(n))))
		}
		x[n-1], x[j] = x[j], x[n-1]
	}
}
