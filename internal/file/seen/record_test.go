package seen

import (
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestRecordAgreesWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		r, states, classes := &Record{}, map[uint64]State{}, map[uint64][]uint32{}
		for range 6 {
			var entries []Entry
			shown := map[uint64][]uint32{}
			for range 8 {
				e := Entry{File{random.Uint64N(20) << 40, random.Uint32N(4)}, State{random.IntN(4) > 0, random.IntN(4) == 0}}
				entries = append(entries, e)
				old, found := states[e.Content]
				states[e.Content] = State{e.Validation && (old.Validation || !found), e.Tainted || old.Tainted}
				if e.Class != 0 {
					shown[e.Content] = append(shown[e.Content], e.Class)
					classes[e.Content] = shown[e.Content]
				}
			}
			r.Add(entries)
			r = Must(Parse(r.Text()))
		}
		for n := range uint64(20 * 3) {
			f := File{n / 3 << 40, uint32(n%3 + 1)}
			want, known := states[f.Content]
			state, found, seen := r.Find(f)
			if state != want || found != known || seen != slices.Contains(classes[f.Content], f.Class) {
				t.Fatalf("%v is %+v, found %v and seen %v; want %+v in %v", f, state, found, seen, want, classes[f.Content])
			}
		}
	}
}

func TestCarryOverKeepsSidesAndWhatIsAbsent(t *testing.T) {
	r := Must(Parse("", Set{1, 2, 3, 4, 9}.String(), Set{4, 5}.String()))
	links := []Link{
		{File{10, 1}, 1, true}, {File{10, 1}, 2, false}, // copies on both sides
		{File{20, 1}, 3, true}, {File{20, 1}, 7, false}, // the second is a copy that the model never saw
		{File{30, 1}, 4, true}, {File{40, 1}, 5, true},
	}
	if n := r.CarryOver(links); n != 5 {
		t.Errorf("carried %d files over", n)
	}
	want := []Entry{
		{File{10, 1}, State{Tainted: true}}, {File{20, 1}, State{Validation: true}},
		{File{30, 1}, State{true, true}}, {File{40, 0}, State{true, true}},
	}
	if !slices.Equal(r.entries, want) || !slices.Equal(r.seenPaths, Set{9}) || len(r.taintedPaths) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAFileTakesUnderNineBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	entries := make([]Entry, 100_000)
	for i := range entries {
		entries[i].File = File{random.Uint64() >> 16, 1 + random.Uint32N(10)}
	}
	var r Record
	r.Add(entries)
	if text, _, _ := r.Text(); len(text) > 9*len(entries) {
		t.Errorf("%d files take %d bytes", len(entries), len(text))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(formatEntries([]Entry{{File{3, 7}, State{Tainted: true}}, {File{1 << 47, 0}, State{}}}), Set{3, 900}.String())
	f.Add("////////////", "")
	f.Fuzz(func(t *testing.T, contents, paths string) {
		r, err := Parse(contents, paths, "")
		if err != nil {
			return
		}
		again, err := Parse(r.Text())
		if err != nil || !slices.Equal(r.entries, again.entries) || !slices.Equal(r.seenPaths, again.seenPaths) {
			t.Errorf("%v came back as %v, %v", r, again, err)
		}
		r.Add(again.entries)
	})
}

// The fixture is never written again.
func TestStoredLinksOfFormat1Open(t *testing.T) {
	want := []Link{{File{1 << 47, 3}, 5, true}, {File{20, 1<<32 - 1}, 1 << 46, false}}
	if got := Must(ReadLinks("testdata")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
