package interop

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestImageReducedIsWithinAGreyLevel(t *testing.T) {
	const photographs = "/usr/share/backgrounds/mate"
	need(t, Err(os.Stat(photographs)))
	var worst float64
	for i, path := range Must(filepath.Glob(photographs + "/*/*.jpg")) {
		file := Oriented(Must(os.ReadFile(path)), 1+i%8)
		var whole vision.Image
		OK(vision.Decode(&whole, file))
		for _, shrink := range []int{8, 16, 32} { // the least for each scale, where it shows most
			p := vision.ImageNet()
			p.Resize = min(whole.Width, whole.Height) / shrink
			p.Crop, p.Bicubic, p.Reduce = p.Resize*7/8, i%2 == 0, true
			area := p.Crop * p.Crop
			got, want := make([]float32, 3*area), make([]float32, 3*area)
			OK(p.ApplyFile(got, file))
			OK(p.Apply(want, &whole))

			var g greyLevels
			for j := range got {
				g.add(float64(got[j]-want[j]) * p.Std[j/area] * 255)
			}
			if g.sum == 0 || g.sum >= g.count {
				t.Errorf("%s, shrunk %d times: differs by %v", filepath.Base(path), shrink, g)
			}
			worst = max(worst, g.sum/g.count)
		}
	}
	t.Logf("the greatest mean difference is %.2f grey levels", worst)
}
