package interop

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var screenshots = flag.String("screenshots", "", "a `folder` in which to save pictures of the pages")

// A browser is a tab of Chromium. Its test fails if a page logs an error, or asks for anything outside its base URL.
type browser struct {
	*testing.T
	ctx context.Context

	mu       sync.Mutex
	faults   []string
	expected []string // parts of the errors that the test provokes
}

func needChromium(t *testing.T) string {
	path, err := exec.LookPath("chromium")
	need(t, err)
	return path
}

func newBrowser(t *testing.T, base string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(needChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	b := &browser{T: t, ctx: ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for m, err := range messages {
			if err == nil && m.Type != chromedp.ConsoleDebug {
				b.fault(m.String())
			}
		}
	}()
	go func() {
		for e, err := range requests {
			if err == nil && !strings.HasPrefix(e.Request.URL, base) && !isInline(e.Request.URL) {
				b.fault("a request for " + e.Request.URL)
			}
		}
	}()
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, fault := range b.faults {
			t.Error(fault)
		}
	})
	b.do(chromedp.Navigate(base))
	return b
}

// isInline reports whether a URL is of content that the page has already.
func isInline(url string) bool {
	return strings.HasPrefix(url, "blob:") || strings.HasPrefix(url, "data:")
}

func (b *browser) fault(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(text, part) }) {
		b.faults = append(b.faults, text)
	}
}

// expect excuses the errors that hold part, whether or not they have been logged yet.
func (b *browser) expect(part string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = append(b.expected, part)
	b.faults = slices.DeleteFunc(b.faults, func(text string) bool { return strings.Contains(text, part) })
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

// until waits for a JavaScript expression to be true.
func (b *browser) until(format string, args ...any) {
	b.Helper()
	expression := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.Fatalf("gave up waiting for %s (%v) in:\n%s", expression, err, text)
		}
	}
}

// sees waits for a visible element that holds some text.
func (b *browser) sees(selector, text string) {
	b.Helper()
	b.until("[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))", selector, text)
}

func (b *browser) counts(selector string, n int) {
	b.Helper()
	b.until("document.querySelectorAll(%q).length === %d", selector, n)
}

func (b *browser) click(selector string) {
	b.Helper()
	b.until("(document.querySelector(%q).click(), true)", selector)
}

// middle scrolls an element into view, and returns where its middle is.
func (b *browser) middle(selector string) [2]float64 {
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: "nearest"});
		const r = e.getBoundingClientRect();
		[r.x + r.width / 2, r.y + r.height / 2] }`, selector))))
}

// hover moves the mouse to the middle of an element.
func (b *browser) hover(selector string) {
	b.Helper()
	at := b.middle(selector)
	b.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
}

// fits checks that the page needs no scrolling sideways, on a phone or a desk, and that no text became an image.
func (b *browser) fits(name string) {
	b.Helper()
	b.counts(`img[src="x"]`, 0)
	for _, look := range []struct {
		width  int64
		scheme string
	}{{375, "light"}, {1280, "dark"}, {1280, "light"}} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}
		Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))
		b.do(chromedp.EmulateViewport(look.width, 800))
		b.until("innerWidth === %d && document.documentElement.scrollWidth <= innerWidth", look.width)
		if *screenshots != "" {
			file := fmt.Sprintf("%s-%d-%s.png", name, look.width, look.scheme)
			WriteFile(filepath.Join(*screenshots, file), Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))))
		}
	}
}
