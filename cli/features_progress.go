package cli

import "github.com/gaggle-ml/gaggle/cli/internal/term"

// A featuresProgress shows a backbone's pass over the images, for --head-only.
type featuresProgress struct {
	display *term.Display
	bar     imageProgress
}

// show draws the progress bar, if that is due.
func (p *featuresProgress) show(done, total int) {
	if p.display.Due() {
		p.bar.draw(p.display, "features", done, total)
	}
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
