package cpu

import "github.com/gaggle-ml/gaggle/internal/engine/executor"

// Pending returns how many bytes a new plan will take from the system once it runs: its own, and for inference the
// weights that no plan has packed yet. It returns 0 for a plan of another executor.
func Pending(p executor.Plan) int {
	switch p := p.(type) {
	case *plan:
		return p.Bytes() + p.unpacked()
	case *crew:
		return p.Bytes() + p.unpacked()
	}
	return 0
}

// unpacked returns the bytes of the shared arrays that inference has yet to fill.
func (p *plan) unpacked() (bytes int) {
	if p.training() {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.derived {
		if d.version.Load() == 0 {
			bytes += 4 * len(d.data)
		}
	}
	return bytes
}
