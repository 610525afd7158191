package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// newServer starts a server that this process has never heard from, even if its port was used before.
func newServer(t *testing.T, handle http.HandlerFunc) string {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	servers.Delete(s.URL)
	return s.URL
}

func TestPatienceIsForAServerThatHasAnsweredOrAsks(t *testing.T) {
	for _, c := range []struct {
		name       string
		known      bool
		status     int
		retryAfter string
		requests   int32
	}{
		{"a stranger that fails", false, 503, "", DefaultTries},
		{"a stranger that asks", false, 503, "0", 13},
		{"a stranger that limits the rate", false, 429, "", 13},
		{"a known server that fails", true, 502, "", 13},
		{"a known server that refuses", true, 403, "0", 1},
		{"a known server that lacks a feature", true, 501, "", 1},
		{"one that asks for too long", true, 503, "86400", 1},
	} {
		var requests atomic.Int32
		url := newServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/known" && requests.Add(1) <= 12 {
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
			}
		})
		var notices []string
		ctx := poll.WithNotice(t.Context(), func(text string) { notices = append(notices, text) })
		client := Client{Pause: 10 * time.Microsecond}
		if c.known {
			_ = Must(client.Open(ctx, url+"/known", "")).Close()
		}
		_, _, err := client.Get(ctx, url+"/file", 1)
		waited := c.requests == 13
		if requests.Load() != c.requests || waited != (err == nil) || waited != (len(notices) == 1) {
			t.Errorf("%s: %d requests, notices %q, and %v", c.name, requests.Load(), notices, err)
		}
	}
}

func TestPatienceEnds(t *testing.T) {
	url := newServer(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) })
	t.Setenv("GAGGLE_PATIENCE", "20ms")
	_, err := Client{Pause: time.Millisecond}.Open(t.Context(), url, "")
	if !errors.Is(err, ErrOutage) || !strings.Contains(err.Error(), "429") {
		t.Error(err)
	}
}

func TestMistakesAreNotWaitedOut(t *testing.T) {
	url := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		}
	})
	client := Client{Pause: time.Microsecond, Patience: time.Millisecond}
	_ = Must(client.Open(t.Context(), url, "")).Close()
	if _, err := client.Open(t.Context(), url+"/loop", ""); fmt.Sprint(err) != "stopped after 10 redirects" {
		t.Error(err)
	}

	t.Setenv("GAGGLE_PATIENCE", "30")
	WantError(t, Err(Client{}.Open(t.Context(), url, "")), "GAGGLE_PATIENCE must be a duration")
}

func TestRedact(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:p@ss@a.example/d?sig=1 and more": "https://a.example/d and more",
		"s3://KEY:wJal/K7+MD/x@bucket/d":             "s3://bucket/d",
		"s3://KEY:/K7@bucket/d":                      "s3://bucket/d",
		"https://me:12a/b?c@a.example/d?sig=1":       "https://a.example/d",
		"http://a.example:80/logo@2x.png":            "",
		"http://[::1]:80/logo@2x.png":                "",
		"http://a.example:{80,81}/logo@2x.png":       "",
		"hf://datasets/us/pets@main/d":               "",
	} {
		if got := Redact(text); got != cmp.Or(want, text) {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestARefusalHasItsReasonAndNoSecret(t *testing.T) {
	url := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusForbidden)
		const reply = "<Error><Code>AccessDenied</Code><Message>Request has\nexpired: %s %s</Message></Error>"
		_, _ = fmt.Fprintf(w, reply, r.URL.Query().Get("sig"), password)
	})
	_, err := Client{}.Open(t.Context(), strings.Replace(url, "//", "//me:hunter2@", 1)+"?sig=abc", "")
	const want = "the server answered 403 Forbidden: AccessDenied: Request has expired: … …"
	if fmt.Sprint(err) != want {
		t.Error(err)
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	other := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("Authorization"), r.Referer(), r.URL.RawQuery)
	})
	own := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, other, http.StatusFound)
		}
		_, _ = fmt.Fprint(w, r.Header.Get("Authorization"))
	})
	for setting, want := range map[string]string{
		"example.com=a, " + own + "=b==":           "Bearer b==",
		strings.Replace(own, "//", "//me:pw@", 1):  "Basic bWU6cHc=",
		strings.TrimPrefix(own, "http://") + "=ab": "", // which means HTTPS
	} {
		t.Setenv("GAGGLE_CREDENTIALS", setting)
		for url, want := range map[string]string{own: want, own + "/moved?sig=abc": "", other: ""} {
			if got, _, err := (Client{}).Get(t.Context(), url, 100); err != nil || string(got) != want {
				t.Errorf("with %s, %s got %q, %v", setting, url, got, err)
			}
		}
	}
	t.Setenv("GAGGLE_CREDENTIALS", "hunter2")
	if _, err := (Client{}).Open(t.Context(), own, ""); !errors.Is(err, errCredentials) {
		t.Error(err)
	}
}

func TestResolve(t *testing.T) {
	const base = "https://me:pw@a.example/d/index.json?sig=a%2Fb+c&&x"
	for ref, want := range map[string]string{
		"0.tar":                   "https://me:pw@a.example/d/0.tar?sig=a%2Fb+c&&x",
		"../0.tar?own":            "https://me:pw@a.example/0.tar?own",
		"//b.example/0.tar":       "https://b.example/0.tar",
		"https://b.example/0.tar": "https://b.example/0.tar",
		"https://a.example/0.tar": "https://me:pw@a.example/0.tar",
		"http://a.example/0.tar":  "http://a.example/0.tar",
	} {
		if got := Must(Resolve(base, ref)); got != want {
			t.Errorf("%s became %s", ref, got)
		}
	}
}

func TestResumeBuildsOnlyOnTheSameFile(t *testing.T) {
	content := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var sent atomic.Int64
	url := newServer(t, func(w http.ResponseWriter, r *http.Request) {
		var start int64
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
		sent.Store(int64(len(content)) - start)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
	hole := make([]byte, 4096)
	for name, c := range map[string]struct {
		partial [][]byte
		saved   int64
	}{
		"a start":              {[][]byte{content[:2<<20]}, 2 << 20},
		"and reserved space":   {[][]byte{content[:2<<20-9], hole}, 2 << 20},
		"a lost block":         {[][]byte{content[:1<<20], hole, content[1<<20+len(hole):]}, 1 << 20},
		"all of it":            {[][]byte{content}, 3 << 20},
		"another file":         {[][]byte{content[1 : 2<<20]}, 0},
		"another, longer file": {[][]byte{content, content}, 0},
	} {
		path := filepath.Join(t.TempDir(), "partial")
		if err := os.WriteFile(path, bytes.Join(c.partial, nil), 0o666); err != nil {
			t.Fatal(err)
		}
		file := Must(os.Open(path))
		body := Must(Client{}.Resume(context.Background(), url, "", Must(Kept(file))))
		got := Must(io.ReadAll(body))
		_ = body.Close()
		file.Close()
		extra := sent.Load() - (int64(len(content)) - c.saved)
		if !bytes.Equal(got, content) || extra < 0 || extra > 8<<10 {
			t.Errorf("%s: %d bytes, of which %d were sent", name, len(got), sent.Load())
		}
	}
}

func FuzzRefusal(f *testing.F) {
	f.Add([]byte("<Error><Code>A</Code><Message>b\nhunter2</Message></Error>"))
	f.Add([]byte(`{"error": {"status": "A", "message": "\u001b[2J hunter2"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.example/?sig=hunter2", nil)
		text := refusal(&http.Response{Body: io.NopCloser(bytes.NewReader(body)), Request: request}).Error()
		if strings.Contains(text, "hunter2") || strings.ContainsAny(text, "\n\x1b") || len(text) > 3000 {
			t.Errorf("%q", text)
		}
	})
}
