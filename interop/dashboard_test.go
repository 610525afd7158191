package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// tap touches the middle of an element with a finger, and lifts it.
func (b *browser) tap(selector string) {
	b.Helper()
	at := b.middle(selector)
	touch := []*input.TouchPoint{{X: at[0], Y: at[1]}}
	Must(chromedp.Call(b.ctx, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchStart", TouchPoints: touch}))
	Must(chromedp.Call(b.ctx, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchEnd", TouchPoints: touch[:0]}))
}

const tradeOffSpace = `
width: {uniform: [1, 9]}
beta: {choice: [0.9999, 0.99999]}
amp: {flag: --amp}
optimizer: {choice: [sgd, adam]}
momentum: {uniform: [0, 1], when: {optimizer: sgd}}
`

// tradeOffScript scores in the millions, best at its second step. Its third trial fails, and its 19th never ends.
const tradeOffScript = `
case $GAGGLE_TRIAL in
3) seq 1000 >&2; printf '10%%\r100%%\n\033[31m<img src=x>\033[0m\nMemoryError: no room\n' >&2; exit 7;;
19) echo waiting; exec sleep 120;;
esac
awk -v w="$1" -v n="$GAGGLE_TRIAL" 'BEGIN { for (step = 1; step <= 3; step++)
  printf "{\"reward\": %.3f, \"ms\": %f, \"mb\": %d}\n", 12345678 + w / 10 - (step - 2)^2 / 20, w * w + n % 5 * 6, n % 3 }'
`

func TestDashboardSaysWhatHappened(t *testing.T) {
	needChromium(t)
	dir := t.TempDir()
	file := func(name, text string) string { return WriteFile(filepath.Join(dir, name), []byte(text)) }
	search := bounded(t, gaggle(), "tune", "--space", file("space.yaml", tradeOffSpace), "--trials", "20", "--parallel", "1",
		"--metric", "reward", "--mode", "max", "--metric", "ms", "--mode", "min", "--metric", "mb", "--mode", "min", "--grace", "4",
		"--out", filepath.Join(dir, "sweep"), "--", "sh", file("a script", tradeOffScript), "{width}", "{trial_dir}", "{args}")
	OK(search.Start())
	address, _ := startPages(t, "dashboard", dir, "--token-file", file("token", "sesame\n"))
	b := newBrowser(t, behindPrefix(t, address))
	b.expect("status of 401")
	b.sees("h1", "needs a token")
	b.do(chromedp.SendKeys(chromedp.CSS(".token input"), "barley\r"))
	b.sees(".notice", "refused")
	b.do(chromedp.SendKeys(chromedp.CSS(".token input"), "sesame\r"))

	b.click(`[data-key="trial 19"]`)
	b.sees(".log", "waiting")
	b.sees("dialog .badge", "Running")
	b.click(`[data-key="close"]`)
	b.until(`location.hash === "#search=sweep"`)
	b.sees(".stats", "of 20 trials")
	b.until(`!document.body.textContent.includes("1073741824")`)
	OK(search.Process.Signal(os.Interrupt))
	_ = search.Wait() // it fails, having been interrupted
	b.sees(".title .badge", "Interrupted")
	b.sees("td", "Interrupted")

	b.until(`new Set([...document.querySelectorAll('[data-label="Best reward"]')].map((e) => e.textContent)).size === 18`)
	b.sees(`[data-label="beta"]`, "0.99999")
	b.sees(`[data-label="amp"]`, "off")
	b.sees(`[data-label="momentum"]`, "–")
	b.sees("#importance .shares > :first-child", "width")
	b.sees(".small .legend", "where it is used")
	b.hover(".lead .ring")
	b.sees(".readout", "At step 2")
	b.hover("h1")
	b.fits("front")

	b.do(chromedp.EmulateViewport(375, 800, chromedp.EmulateTouch))
	b.tap(".findings .plot")
	b.sees(".findings .readout", "reward")
	b.tap("h1")
	b.counts(".readout:not([hidden])", 0)

	b.click(`[data-key="Front"]`)
	b.click(`[data-key="mb"]`)
	b.click(`[data-key="metric.ms"]`)
	b.sees(`[aria-sort="ascending"]`, "ms")
	b.do(chromedp.Reload())
	b.sees(`[aria-sort="ascending"]`, "ms")
	b.sees(".findings text", "mb (lower is better)")
	b.until(`[...document.querySelectorAll(".rows tr:has(td)")].every((row) => row.textContent.includes("Front"))`)

	b.click(`[data-key="Failed"]`)
	b.click(`[data-key="trial 3"]`)
	b.sees("dialog .notice", "7")
	b.sees(".log", "1000\n100%\n"+markup+"\nMemoryError: no room")
	b.sees(".command", fmt.Sprintf("sh '%s' ", filepath.Join(dir, "a script")))
	b.sees(".command", filepath.Join(dir, "sweep", "trial-0003"))
	b.fits("trial")
}

func TestDashboardShowsWhatWasReleased(t *testing.T) {
	needChromium(t)
	address, _ := startPages(t, "dashboard", "../compat/testdata/stored")
	b := newBrowser(t, address+"/")
	b.click(`a[href="#run=sgd-run"]`)
	b.sees("td", "Finished")
	b.sees("#settings", "weight-decay")
	b.click(`a[href="#search=tpe-search"]`)
	b.sees("h2", "Best: trial")
	b.fits("released-search")
	b.click(`[data-key="model folder-registry/mnist"]`)
	b.sees("tr.chosen", "Version 1")
	b.sees("td", "Interrupted")
	b.fits("released-nights")
}
