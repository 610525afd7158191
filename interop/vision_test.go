package interop

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

func decodeImage(t *testing.T, path string) *vision.Image {
	t.Helper()
	var m vision.Image
	if err := vision.Decode(&m, Must(os.ReadFile(path))); err != nil {
		t.Fatalf("%s: %v", filepath.Base(path), err)
	}
	return &m
}

func readPPM(path string) *vision.Image {
	m, file := &vision.Image{Channels: 3}, Must(os.ReadFile(path))
	Must(fmt.Fscanf(bytes.NewReader(file), "P6\n%d %d", &m.Width, &m.Height))
	m.Pix = file[len(file)-3*m.Width*m.Height:]
	return m
}

// A greyLevels gathers absolute differences.
type greyLevels struct{ sum, greatest, count float64 }

func (g *greyLevels) add(difference float64) {
	d := math.Abs(difference)
	*g = greyLevels{g.sum + d, max(g.greatest, d), g.count + 1}
}

func (g *greyLevels) compare(m, rgb *vision.Image) {
	if m.Bounds() != rgb.Bounds() {
		g.add(math.Inf(1))
		return
	}
	for i, want := range rgb.Pix {
		g.add(float64(m.Pix[i*m.Channels/3]) - float64(want))
	}
}

func (g greyLevels) String() string {
	return fmt.Sprintf("%.3f grey levels on average, and at most %.0f", g.sum/g.count, g.greatest)
}

func TestImageFormatsMatchPillow(t *testing.T) {
	dir := t.TempDir()
	var paths []string
	python(t, "torch", "vision.py", nil, &paths, "formats", dir)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			var g greyLevels
			g.compare(decodeImage(t, path), readPPM(filepath.Join(dir, filepath.Base(path)+".ppm")))
			if g.greatest > 0 {
				t.Errorf("differs from Pillow by %v", g)
			}
		})
	}
}

func TestImageTransformsMatchTorchvision(t *testing.T) {
	type imageCase struct {
		Width, Height int
		Mode          string
		Box           image.Rectangle
		Preprocess    vision.Preprocess
	}
	cases := []imageCase{
		{500, 375, "RGB", image.Rect(31, 7, 480, 370), vision.ImageNet()},
		{375, 500, "L", image.Rect(100, 200, 230, 310), vision.ImageNet()},
		{224, 224, "RGB", image.Rect(0, 0, 224, 224), vision.ImageNet()},
		{5, 700, "RGB", image.Rect(1, 3, 4, 690), vision.ImageNet()}, // Pillow takes the passes in the other order
		{700, 5, "RGB", image.Rect(3, 1, 690, 4), vision.ImageNet()},
	}
	tall := cases[3]
	tall.Preprocess.Bicubic, tall.Preprocess.Transformers = true, true // PyTorch keeps to the usual order
	cases = append(cases, tall)
	dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	for i := range 80 {
		p := vision.Preprocess{Resize: 28, Crop: 28, Mean: []float64{0.1307}, Std: []float64{0.3081}}
		if i%2 == 1 {
			p, p.Resize, p.Crop = vision.ImageNet(), 50+r.IntN(20), 1+r.IntN(50)
		}
		p.Bicubic, p.Squash, p.Transformers = i%3 == 0, i%7 == 0, i%8 < 2
		w, h := 1+r.IntN(200), 1+r.IntN(200)
		x, y := r.IntN(w), r.IntN(h)
		box := image.Rect(x, y, x+1+r.IntN(w-x), y+1+r.IntN(h-y))
		cases = append(cases, imageCase{w, h, []string{"L", "RGB", "RGBA", "P", "LA"}[i%5], box, p})
	}
	python(t, "torch", "vision.py", cases, nil, "transforms", dir)

	for i, c := range cases {
		stem, p := filepath.Join(dir, fmt.Sprint(i, ".")), c.Preprocess
		m, got := decodeImage(t, stem+"png"), make([]float32, len(p.Mean)*p.Crop*p.Crop)
		match := func(name string, err error) {
			OK(err)
			want := make([]float32, len(got))
			Must(binary.Decode(Must(os.ReadFile(stem+name)), binary.NativeEndian, want))
			for j := range want {
				if math.Abs(float64(got[j]-want[j])) > 1e-5 {
					t.Fatalf("%s of %+v: value %d is %v, and torchvision gives %v", name, c, j, got[j], want[j])
				}
			}
		}
		match("centre", p.Apply(got, m))
		match("box", p.ApplyBox(got, m, c.Box, false))
		match("flipped", p.ApplyBox(got, m, c.Box, true))
		if len(p.Mean) == 3 {
			var g greyLevels
			OK(vision.Resize(m, m, c.Box, p.Resize, p.Crop))
			if g.compare(m, readPPM(stem+"ppm")); g.greatest > 0 {
				t.Fatalf("resizing %+v differs by %v", c, g)
			}
		}
	}
}

func TestImageBoxesAreDrawnAsTorchvisionDraws(t *testing.T) {
	const draws = 5000
	cases := []struct {
		Width, Height, Draws int
		Crop                 vision.RandomResizedCrop
	}{
		{500, 375, draws, vision.RandomResizedCrop{}},
		{7, 5, draws, vision.RandomResizedCrop{}},
		{41, 400, draws, vision.RandomResizedCrop{}}, // mostly the fallback
		{300, 200, draws, vision.RandomResizedCrop{Scale: [2]float64{0.5, 0.9}, Ratio: [2]float64{0.4, 1.2}}},
	}
	var theirs [][][4]int
	python(t, "torch", "vision.py", cases, &theirs, "boxes", t.TempDir())
	for i, c := range cases {
		var ours [][4]int
		for seed := range uint64(draws) {
			box := Must(c.Crop.Box(c.Width, c.Height, seed))
			ours = append(ours, [4]int{box.Min.Y, box.Min.X, box.Dy(), box.Dx()})
		}
		sorted := func(boxes [][4]int, measure int) (x []int) {
			for _, b := range boxes {
				x = append(x, []int{b[0], b[1], b[2], b[3], b[2] * b[3], 1000 * b[3] / b[2]}[measure])
			}
			slices.Sort(x)
			return x
		}
		for measure, name := range []string{"top", "left", "height", "width", "area", "ratio"} {
			// Kolmogorov and Smirnov's test, which equal distributions fail once in 10,000.
			a, b, gap := sorted(ours, measure), sorted(theirs[i], measure), 0
			for _, x := range slices.Concat(a, b) {
				inA, _ := slices.BinarySearch(a, x)
				inB, _ := slices.BinarySearch(b, x)
				gap = max(gap, inA-inB, inB-inA)
			}
			if float64(gap) > 2.23*math.Sqrt(2*draws) {
				t.Errorf("%+v: the distributions of %s are %.3f apart", c, name, float64(gap)/draws)
			}
		}
	}
}
