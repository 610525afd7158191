package shardcache

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// request is for an entry that holds its key, and whose size is not known in advance.
func request(key string, made *[]string) Request {
	return Request{Key: key, OnFull: func(int64) error { return nil }, Fill: func(w io.Writer) error {
		*made = append(*made, key)
		return Err(io.WriteString(w, key))
	}}
}

func TestTheLeastRecentlyOpenedGoesFirst(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Limit: 2, Timeout: time.Minute}
	foreign := WriteFile(filepath.Join(c.Dir, "mine.tar"), []byte("not an entry"))
	var made []string
	for _, key := range strings.Split("abacab", "") {
		f := Must(c.Open(t.Context(), request(key, &made)))
		if content := string(Must(io.ReadAll(f))); content != key {
			t.Errorf("%s holds %q", key, content)
		}
		OK(f.Close())
	}
	if got := strings.Join(made, ""); got != "abcb" || Err(os.Stat(foreign)) != nil {
		t.Errorf("made %s, or removed a file that is not an entry", got)
	}
}

func TestWaitsEnd(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Limit: 3, Timeout: 20 * time.Millisecond}
	var made []string
	held := Must(c.Open(t.Context(), request("aa", &made)))
	defer func() { OK(held.Close()) }()
	WantError(t, Err(c.Open(t.Context(), request("bb", &made))), "in use", "4 bytes")
	WantError(t, Err(c.Open(t.Context(), request("ccccc", &made))), "too small", "5 bytes")
	stopped := newLock(c.stem("d"))
	Must(stopped.TryLock())
	WantError(t, Err(c.Open(t.Context(), request("d", &made))), "has added nothing")
	OK(stopped.Unlock())
	WantError(t, Err(c.Open(t.Context(), Request{Key: "d", Fill: func(io.Writer) error { return errors.New("bad") }})), "bad")
	if files := Must(os.ReadDir(c.Dir)); len(files) != 3 {
		t.Errorf("the folder holds %v, not one entry and two locks", files)
	}
}
