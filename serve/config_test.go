package serve

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// record posts a good request straight to a handler.
func record(h http.Handler, authorization string) answer {
	r, w := httptest.NewRequest("POST", "/mnist", strings.NewReader(good)), httptest.NewRecorder()
	r.Header.Set("Authorization", authorization)
	h.ServeHTTP(w, r)
	return receive(w.Result())
}

func TestTokenSetAfterConstruction(t *testing.T) {
	for _, first := range []string{"", "old"} {
		h := Must(NewHandler(always(1), Config{Token: first}))
		t.Cleanup(h.Close)
		s := start(t, Config{Token: first}, always(1)).Server
		for handler, token := range map[http.Handler]*string{h: &h.Token, s: &s.Token} {
			*token = "secret"
			for given, want := range map[string]int{"Bearer secret": 200, "Bearer old": 401, "Bearer": 401, "": 401} {
				if a := record(handler, given); a.status != want {
					t.Errorf("a %T made with token %q answered %q with %v, want %d", handler, first, given, a, want)
				}
			}
			*token = ""
			if a := record(handler, ""); a.status != 200 {
				t.Errorf("a %T whose token was cleared answered %v", handler, a)
			}
		}
	}
}

func TestLimitsSetAfterConstruction(t *testing.T) {
	h := Must(NewHandler(always(1), Config{Queue: 100}))
	defer h.Close()
	h.queuedRows.Add(2) // as if two images were waiting
	for _, c := range []struct {
		config Config
		status int
		want   string
	}{
		{Config{Queue: 2}, 503, "queue of 2"},
		{Config{MaxBody: 10}, 413, "10 bytes"},
		{Config{Timeout: time.Nanosecond}, 504, "1ns"},
		{Config{}, 200, "result"},
		{Config{Queue: -1, MaxBody: -1, Timeout: -1}, 200, "result"},
	} {
		h.Config = c.config
		if a := record(h, ""); !a.is(c.status, c.want) {
			t.Errorf("with %+v, got %v, want %d with %q", c.config, a, c.status, c.want)
		}
	}
}

func TestMaxBatchAppliesFromTheNextSwap(t *testing.T) {
	h := Must(NewHandler(always(1), Config{}))
	defer h.Close()
	for given, want := range map[int]int{5: 5, 0: 32, -1: 32} {
		h.MaxBatch = given
		OK(h.Swap(always(1)))
		if got := h.live.maxBatch; got != want {
			t.Errorf("a MaxBatch of %d gave batches of %d, want %d", given, got, want)
		}
	}
}
