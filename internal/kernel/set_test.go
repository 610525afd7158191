package kernel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEachSetPassesItsCheck(t *testing.T) {
	for s := NEON; s <= AVX512; s++ {
		if !slices.Contains(Offered(), s) {
			t.Logf("could not run %v: this machine lacks it", s)
		} else if err := s.check(); err != nil {
			t.Errorf("%v: %v", s, err)
		}
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct {
		widest  Set
		limit   string
		broken  Set
		want    Set
		message string
	}{
		{widest: AVX512, want: AVX512},
		{widest: AVX512, limit: " AVX2 ", want: AVX2},
		{widest: AVX512, limit: "portable", want: Portable},
		{widest: AVX2, limit: "avx-512", want: AVX2},
		{widest: AVX512, broken: AVX512, want: AVX2, message: "not using avx512"},
		{widest: AVX2, broken: AVX2, want: Portable, message: "not using avx2"},
		{widest: AVX512, limit: "neon", want: Portable},
		{widest: NEON, limit: "neon", want: NEON},
		{widest: NEON, limit: "avx2", want: NEON},
		{widest: NEON, limit: "portable", want: Portable},
		{widest: NEON, broken: NEON, want: Portable, message: "not using neon"},
		{widest: AVX2, limit: "sse", want: Portable, message: `GAGGLE_CPU is "sse"`},
	} {
		var message string
		check := func(s Set) error {
			if s == c.broken {
				return errors.New("wrong")
			}
			return nil
		}
		got, err := choose(c.widest, c.limit, check, func(f string, a ...any) { message = fmt.Sprintf(f, a...) })
		if err != nil {
			message = err.Error()
		}
		if got != c.want || !strings.Contains(message, c.message) || (message == "") != (c.message == "") {
			t.Errorf("%+v: got %v, %q", c, got, message)
		}
	}
}

func TestLayersDoNotAllocate(t *testing.T) {
	x, dst := uniform(checkSize), make([]float32, checkSize)
	for _, s := range Offered() {
		for _, c := range slices.Concat(layerCases(x, x), roundedCases(x, x)) {
			if n := testing.AllocsPerRun(2, func() { c.run(s, dst) }); n > 0 {
				t.Errorf("%v: %s allocates %v times", s, c.name, n)
			}
		}
	}
}
