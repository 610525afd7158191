package featurecache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const width = 100

func entry(i int) (key Key, vector []float32) {
	binary.LittleEndian.PutUint64(key[:], uint64(i+1))
	for j := range width {
		vector = append(vector, float32(i)+float32(j)/128)
	}
	return key, vector
}

// fill puts a range of entries, and leaves the Cache open.
func fill(config Config, backbone byte, start, end int) (*Cache, error) {
	c := Open(config, Key{backbone}, width)
	for i := start; i < end; i++ {
		if err := c.Put(entry(i)); err != nil {
			return c, err
		}
	}
	return c, nil
}

// found returns how many of the first entries a new Cache has, each of which must be right.
func found(t *testing.T, config Config, backbone byte, entries int) (n int) {
	t.Helper()
	c := Open(config, Key{backbone}, width)
	got := make([]float32, width)
	for i := range entries {
		key, want := entry(i)
		if !c.Get(key, got) {
			continue
		}
		n++
		if !slices.Equal(got, want) {
			t.Fatalf("entry %d is %v", i, got)
		}
	}
	return n
}

func segments(config Config) []string {
	return Must(filepath.Glob(filepath.Join(config.Dir, "*.features")))
}

func TestEntriesNeedNoClose(t *testing.T) {
	config := Config{t.TempDir(), 1 << 30}
	c := Must(fill(config, 1, 0, slots+5))
	defer func() { OK(c.Close()) }()
	if own, others := found(t, config, 1, 2*slots), found(t, config, 2, 2*slots); own != slots+5 || others != 0 {
		t.Errorf("found %d entries, and %d for another backbone", own, others)
	}
	if n := len(segments(config)); n != 2 {
		t.Errorf("they are in %d files", n)
	}
}

func TestDamageCostsOnlyItsEntries(t *testing.T) {
	config := Config{t.TempDir(), 1 << 30}
	c := Must(fill(config, 1, 0, 10))
	OK(c.Close())
	path := segments(config)[0]
	file := Must(os.ReadFile(path))
	file[c.layout.offset(2)+7] ^= 1
	copy(file[4*keySize:], file[5*keySize:6*keySize]) // entry 4 loses its key
	copy(file[7*keySize:], file[6*keySize:7*keySize]) // and 7 too, whose record then passes for that of 6
	WriteFile(path, file[:len(file)-1])
	if n := found(t, config, 1, 10); n != 5 {
		t.Errorf("found %d entries, expected 5", n)
	}

	OK(Must(fill(config, 1, 2, 3)).Close())
	if n := found(t, config, 1, 10); n != 6 {
		t.Errorf("found %d entries after one was stored again, expected 6", n)
	}

	// Nor is a file taken for another backbone's by its name.
	WriteFile(filepath.Join(config.Dir, "02"+filepath.Base(path)[2:]), file)
	if n := found(t, config, 2, 10); n != 0 {
		t.Errorf("another backbone found %d entries", n)
	}
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	const entries = 50
	one := layout{width: width}.offset(entries)
	config := Config{t.TempDir(), 1 << 30}
	foreign := WriteFile(filepath.Join(config.Dir, "notes.features"), make([]byte, 1<<20))
	for backbone := range byte(12) {
		c := Must(fill(config, backbone, 0, entries))
		OK(c.Close())
		OK(os.Chtimes(c.path(c.made[0]), time.Time{}, time.Unix(int64(backbone)+1, 0)))
	}
	found(t, config, 0, 1) // which makes the oldest the newest
	config.Limit = 12*one + one/2

	c := Must(fill(config, 12, 0, entries))
	OK(c.Close())
	if _, used, _ := c.list(); used > config.Limit {
		t.Errorf("the cache takes %d bytes of %d", used, config.Limit)
	}
	for backbone, want := range map[byte]int{0: entries, 1: 0, 3: entries, 12: entries} {
		if n := found(t, config, backbone, entries); n != want {
			t.Errorf("backbone %d has %d entries, expected %d", backbone, n, want)
		}
	}
	Must(os.Stat(foreign))
}

func TestARunLargerThanTheCacheKeepsItsBeginning(t *testing.T) {
	config := Config{t.TempDir(), 200_000}
	c, err := fill(config, 1, 0, 1000)
	OK(c.Close())
	_, used, _ := c.list()
	n := found(t, config, 1, 1000)
	if !errors.Is(err, ErrFull) || used > config.Limit || n < 100 || found(t, config, 1, n) != n {
		t.Errorf("got %v, with %d entries in %d bytes", err, n, used)
	}
}

func TestWritersShareAFolder(t *testing.T) {
	config := Config{t.TempDir(), 1 << 30}
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() { OK(Must(fill(config, 1, 100*i, 100*i+200)).Close()) })
	}
	found(t, config, 1, 500)
	writers.Wait()
	if n := found(t, config, 1, 500); n != 500 {
		t.Errorf("found %d entries", n)
	}
}

// FuzzSegment lays arbitrary bytes over a segment, and cuts it short. An entry that is still found must be right.
func FuzzSegment(f *testing.F) {
	config := Config{f.TempDir(), 1 << 30}
	c := Must(fill(config, 1, 0, 3))
	OK(c.Close())
	whole := Must(os.ReadFile(segments(config)[0]))
	f.Add([]byte{2}, uint16(0), uint16(0))
	f.Add([]byte{0xff, 0xff}, uint16(tableSize+9), uint16(1))
	f.Add([]byte{1, 0, 0}, uint16(tableSize-keySize), uint16(2000))

	f.Fuzz(func(t *testing.T, patch []byte, at, cut uint16) {
		file := slices.Clone(whole)
		copy(file[int(at)%len(file):], patch)
		segment := bytes.NewReader(file[:len(file)-int(cut)%len(file)])
		got := make([]float32, width)
		readKeys(segment, func(slot int, key Key) {
			_, want := entry(int(key[0]) - 1)
			if c.layout.read(segment, slot, key, got) && !slices.Equal(got, want) {
				t.Errorf("slot %d gives %v for key %x", slot, got, key)
			}
		})
	})
}

// The fixture is what fill(config, 1, 0, 2) wrote. It is never written again.
func TestAStoredSegmentOfFormat1Opens(t *testing.T) {
	config := Config{Dir: t.TempDir(), Limit: 1 << 20}
	OK(os.CopyFS(config.Dir, os.DirFS("testdata/features")))
	c, got := Open(config, Key{1}, width), make([]float32, width)
	for i := range 2 {
		if key, want := entry(i); !c.Get(key, got) || !slices.Equal(got, want) {
			t.Errorf("entry %d is missing, or is %v", i, got)
		}
	}
}
