package jpeg_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

var photos = flag.String("photos", "/usr/share/backgrounds/mate/nature/*.jpg", "a `pattern` of JPEG files to time")

func BenchmarkDecode(b *testing.B) {
	for _, path := range Must(filepath.Glob(*photos)) {
		file := Must(os.ReadFile(path))
		h := Must(jpeg.ReadHeader(file))
		run := func(name string, margin, scale int) {
			b.Run(filepath.Base(path)+"/"+name, func(b *testing.B) {
				var d jpeg.Decoder
				box := h.Bounds(scale).Inset(margin)
				pix := make([]byte, box.Dx()*box.Dy()*h.Channels)
				b.SetBytes(int64(len(file)))
				for b.Loop() {
					OK(d.Decode(pix, file, box, scale))
				}
			})
		}
		run("whole", 0, 1)
		run("middle", min(h.Width, h.Height)/4, 1)
		run("eighth", 0, 8)
	}
}
