package cli

import (
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
)

// An imageProgress shows a pass over some images.
type imageProgress struct {
	// The speed counts from the first showing, which leaves out the run of cached images that a resumed pass begins with.
	since  time.Time
	before int // the images that were done by then
}

// draw shows the bar. Call it only when the display is due.
func (p *imageProgress) draw(display *term.Display, label string, done, total int) {
	detail := fmt.Sprintf("%d of %d images", done, total)
	if p.since.IsZero() {
		p.since, p.before = time.Now(), done
	} else if done > p.before {
		left := time.Since(p.since) / time.Duration(done-p.before) * time.Duration(total-done)
		detail += fmt.Sprintf(", %v left", left.Round(time.Second))
	}
	display.Progress(label, int64(done), int64(total), detail)
}
