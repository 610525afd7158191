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

// The least time between two showings of progress.
const (
	terminalInterval = 60 * time.Millisecond
	logInterval      = 5 * time.Second // anywhere else, where each showing adds a line
)

// A Display writes lines that stay. On a terminal it keeps a live part below them, such as a progress bar or a table,
// which is redrawn in place.
//
// It is safe for concurrent use. It ignores errors in writing, since no work should fail for want of showing progress.
type Display struct {
	w        io.Writer
	terminal *os.File // nil if w is not one

	mu        sync.Mutex
	live      string
	liveLines int       // how many lines of the screen the live part takes
	lastShown time.Time // for Due
}

// New returns a display that writes to w.
func New(w io.Writer) *Display {
	d := &Display{w: w, lastShown: time.Now()}
	f, isFile := w.(*os.File)
	if isFile && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		lipgloss.EnableLegacyWindowsANSI(f)
		d.terminal = f
	}
	return d
}

// IsTerminal reports whether the display is a terminal, and so shows its live part.
func (d *Display) IsTerminal() bool { return d.terminal != nil }

// Printf writes a line that stays. Control characters in it, such as newlines, become spaces.
func (d *Display) Printf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.draw(Plain(fmt.Sprintf(format, args...)) + "\n")
}

// Write writes one line that stays, so that the display can be the output of a log.Logger.
func (d *Display) Write(line []byte) (int, error) {
	d.Printf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}

// Show replaces the live part, on a terminal. Elsewhere it does nothing.
func (d *Display) Show(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.terminal != nil {
		d.live = text
		d.lastShown = time.Now()
		d.draw("")
	}
}

// Clear removes the live part. Call it before anything else writes to the same terminal, as results do.
func (d *Display) Clear() { d.Show("") }

// Width returns how many columns the live part may take.
func (d *Display) Width() int {
	width, _ := d.size()
	return width
}

// size returns the terminal's columns and lines, or 80 and 24 if it has no usable size.
func (d *Display) size() (width, height int) {
	if d.terminal != nil {
		width, height, err := term.GetSize(int(d.terminal.Fd()))
		if err == nil && width >= 1 && height >= 2 {
			return width, height
		}
	}
	return 80, 24
}

// Keep leaves the live part on the screen for good. What is written next goes below it.
func (d *Display) Keep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.live = ""
	d.liveLines = 0
}

// Due reports whether it is time to show progress again. If so, it starts the next interval.
func (d *Display) Due() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	interval := logInterval
	if d.terminal != nil {
		interval = terminalInterval
	}
	if time.Since(d.lastShown) < interval {
		return false
	}
	d.lastShown = time.Now()
	return true
}

// Progress shows a bar on a terminal, and writes a line elsewhere. Call it only when Due reports true.
func (d *Display) Progress(label string, done, total int64, detail string) {
	const barWidth = 24
	percent := 100 * done / max(total, 1)
	if d.terminal == nil {
		d.Printf("%s: %d%%, %s", label, percent, detail)
		return
	}
	filled := int(min(percent, 100)) * barWidth / 100
	bar := Good.Render(strings.Repeat("━", filled)) + Faint.Render(strings.Repeat("─", barWidth-filled))
	d.Show(fmt.Sprintf("%s %s %3d%%  %s", label, bar, percent, detail))
}

// draw erases the live part, writes the permanent text, and writes the live part again below it. d.mu must be held.
func (d *Display) draw(permanent string) {
	var out strings.Builder
	if d.liveLines > 0 {
		out.WriteString("\r" + ansi.CursorUp(d.liveLines) + ansi.EraseScreenBelow)
	}
	out.WriteString(permanent)

	d.liveLines = 0
	if d.live != "" {
		// The live part is cut to the screen: if it wrapped or scrolled, the next draw could not erase all of it.
		width, height := d.size()
		lines := strings.Split(d.live, "\n")
		for _, line := range lines[:min(len(lines), height-1)] {
			line = strings.TrimRight(line, " ")
			out.WriteString(ansi.Truncate(line, width, "…") + "\n")
			d.liveLines++
		}
	}
	_, _ = io.WriteString(d.w, out.String())
}
