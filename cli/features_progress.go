package cli

import (
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
)

// A featuresProgress shows a backbone's pass over the images, for --head-only.
type featuresProgress struct {
	display *term.Display

	// The speed counts from the first showing, which leaves out the run of cached images that a resumed pass begins with.
	since  time.Time
	before int // the images that were done by then
}

// show draws the progress bar, if that is due.
func (p *featuresProgress) show(done, total int) {
	if !p.display.Due() {
		return
	}
	detail := fmt.Sprintf("%d of %d images", done, total)
	if p.since.IsZero() {
		p.since, p.before = time.Now(), done
	} else if done > p.before {
		left := time.Since(p.since) / time.Duration(done-p.before) * time.Duration(total-done)
		detail += fmt.Sprintf(", %v left", left.Round(time.Second))
	}
	p.display.Progress("features", int64(done), int64(total), detail)
}

// end removes the bar, and says how many of the images the backbone ran on.
func (p *featuresProgress) end(computed, total int) {
	p.display.Clear()
	switch computed {
	case 0:
		p.display.Printf("The features of every image were cached.")
	case total:
		p.display.Printf("Computed the features of %s.", count(computed, "image"))
	default:
		p.display.Printf("Computed the features of %s; the others were cached.", count(computed, "image"))
	}
}
