// Package term shows progress: redrawn in place on a terminal, and as plain lines elsewhere.
package term

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A Display writes lines that stay, above a live part that is redrawn. It is safe for concurrent use.
// Progress is a courtesy, so failures to write it are ignored.
type Display struct {
	w        io.Writer
	terminal *os.File // nil if w is not one

	mu    sync.Mutex
	live  string
	lines int // that live takes on the screen
	drawn time.Time
}

// New returns a display that writes to w.
func New(w io.Writer) *Display {
	d := &Display{w: w, drawn: time.Now()}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		lipgloss.EnableLegacyWindowsANSI(f)
		d.terminal = f
	}
	return d
}

// IsTerminal reports whether the live part is shown.
func (d *Display) IsTerminal() bool { return d.terminal != nil }

// Printf writes a line that stays.
func (d *Display) Printf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw(Plain(fmt.Sprintf(format, args...)) + "\n")
}

// Write makes the display the output of a logger.
func (d *Display) Write(line []byte) (int, error) {
	d.Printf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// Show replaces the live part, on a terminal. An empty text removes it.
func (d *Display) Show(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terminal != nil {
		d.live, d.drawn = text, time.Now()
		d.draw("")
	}
}

// Width returns how many columns the live part may take.
func (d *Display) Width() int {
	width, _ := d.size()
	return width
}

func (d *Display) size() (width, height int) {
	if d.terminal != nil {
		if width, height, err := term.GetSize(int(d.terminal.Fd())); err == nil && width >= 1 && height >= 2 {
			return width, height
		}
	}
	return 80, 24
}

// Keep leaves the live part on the screen as it is.
func (d *Display) Keep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.live, d.lines = "", 0
}

// Due reports whether it is time to show progress again.
func (d *Display) Due() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	interval := 5 * time.Second
	if d.terminal != nil {
		interval = 60 * time.Millisecond
	}
	if time.Since(d.drawn) < interval {
		return false
	}
	d.drawn = time.Now()
	return true
}

// Progress shows a bar on a terminal, and writes a line elsewhere. Call it when it is Due.
func (d *Display) Progress(label string, done, total int64, detail string) {
	const width = 24
	percent := 100 * done / max(total, 1)
	if d.terminal == nil {
		d.Printf("%s: %d%%, %s", label, percent, detail)
		return
	}
	full := int(min(percent, 100)) * width / 100
	bar := Good.Render(strings.Repeat("━", full)) + Faint.Render(strings.Repeat("─", width-full))
	d.Show(fmt.Sprintf("%s %s %3d%%  %s", label, bar, percent, detail))
}

// draw erases the live part, writes what is to stay, and writes the live part again.
func (d *Display) draw(stays string) {
	var out strings.Builder
	if d.lines > 0 {
		out.WriteString("\r" + ansi.CursorUp(d.lines) + ansi.EraseScreenBelow)
	}
	out.WriteString(stays)
	d.lines = 0
	if d.live != "" {
		// The cursor could not find its way back over lines that had wrapped or scrolled away.
		width, height := d.size()
		lines := strings.Split(d.live, "\n")
		for _, line := range lines[:min(len(lines), height-1)] {
			out.WriteString(ansi.Truncate(strings.TrimRight(line, " "), width, "…") + "\n")
			d.lines++
		}
	}
	_, _ = io.WriteString(d.w, out.String())
}
