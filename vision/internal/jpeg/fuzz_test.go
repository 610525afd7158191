package jpeg_test

import (
	"bytes"
	"fmt"
	"image"
	"math/rand/v2"
	"runtime/metrics"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision/internal/jpeg"
)

func FuzzDecode(f *testing.F) {
	for _, file := range fixtures() {
		f.Add(file, uint64(len(file)))
	}
	var d jpeg.Decoder // what one file leaves in it must not change the next
	f.Fuzz(func(t *testing.T, file []byte, seed uint64) { checkAnyFile(t, &d, file, seed) })
}

// checkAnyFile checks what holds for every input, at a random scale: memory is bounded by the file's length,
// and a random box has the same pixels or error as the whole.
func checkAnyFile(t *testing.T, used *jpeg.Decoder, file []byte, seed uint64) {
	h, err := jpeg.ReadHeader(file)
	if err != nil {
		return
	}
	if h.Width*h.Height > 1024*len(file) {
		t.Fatalf("%d bytes may hold %+v", len(file), h)
	}
	rng := rand.New(rand.NewPCG(seed, 0))
	scale := 1 << rng.IntN(4)
	bounds := h.Bounds(scale)
	if bounds.Dx()*bounds.Dy() > 1<<16 {
		return // too slow
	}
	whole := make([]byte, bounds.Dx()*bounds.Dy()*h.Channels)
	before := allocated()
	wholeErr := new(jpeg.Decoder).Decode(whole, file, bounds, scale)
	const slack = 2 << 20 // the runtime counts small objects late
	if n := allocated() - before; n > slack+4096*uint64(len(file)) {
		t.Fatalf("%d bytes made it allocate %d", len(file), n)
	}

	box := randomBox(rng, bounds)
	part, err := decode(used, file, box, scale)
	if fmt.Sprint(err) != fmt.Sprint(wholeErr) {
		t.Fatalf("the box %v at 1/%d gives %v, and the whole %v", box, scale, err, wholeErr)
	}
	if err == nil && !bytes.Equal(part, crop(whole, bounds, box)) {
		t.Fatalf("the box %v at 1/%d differs from the whole", box, scale)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func decode(d *jpeg.Decoder, file []byte, box image.Rectangle, scale int) ([]byte, error) {
	pix := make([]byte, box.Dx()*box.Dy()*Must(jpeg.ReadHeader(file)).Channels)
	return pix, d.Decode(pix, file, box, scale)
}

func randomBox(rng *rand.Rand, bounds image.Rectangle) image.Rectangle {
	x, y := rng.IntN(bounds.Dx()), rng.IntN(bounds.Dy())
	return image.Rect(x, y, x+1+rng.IntN(bounds.Dx()-x), y+1+rng.IntN(bounds.Dy()-y))
}

func crop(whole []byte, bounds, box image.Rectangle) (part []byte) {
	channels := len(whole) / (bounds.Dx() * bounds.Dy())
	for y := box.Min.Y; y < box.Max.Y; y++ {
		part = append(part, whole[(y*bounds.Dx()+box.Min.X)*channels:][:box.Dx()*channels]...)
	}
	return part
}
