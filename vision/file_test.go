package vision_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/vision"
)

// inLevels returns a preprocessing whose inputs are grey levels.
func inLevels(resize, crop, channels int) vision.Preprocess {
	std := slices.Repeat([]float64{1.0 / 255}, channels)
	return vision.Preprocess{Resize: resize, Crop: crop, Mean: make([]float64, channels), Std: std}
}

// differences returns the mean differences between the inputs from a file and from its whole picture: for the centre,
// and for a random box.
func differences(p vision.Preprocess, file []byte, seed uint64) (centre, box float64) {
	var whole vision.Image
	OK(vision.Decode(&whole, file))
	got, want := make([]float32, len(p.Mean)*p.Crop*p.Crop), make([]float32, len(p.Mean)*p.Crop*p.Crop)
	mean := func(fromFile, fromPixels error) (difference float64) {
		OK(fromFile)
		OK(fromPixels)
		for i := range got {
			difference += math.Abs(float64(got[i]-want[i])) / float64(len(got))
		}
		return difference
	}
	var a vision.Augmentation
	centre = mean(p.ApplyFile(got, file), p.Apply(want, &whole))
	return centre, mean(p.AugmentFile(got, file, a, seed), p.Augment(want, &whole, a, seed))
}

func TestAFileGivesTheInputOfItsWholePicture(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for seed := range uint64(200) {
		crop := 1 + r.IntN(40)
		p := inLevels(crop+r.IntN(30), crop, 1+2*r.IntN(2))
		p.Bicubic, p.Squash, p.Transformers = r.IntN(2) == 0, r.IntN(4) == 0, r.IntN(4) == 0
		m, orientation := Noise(1+r.IntN(90), 1+r.IntN(90), 1+2*r.IntN(2)), 1+r.IntN(8)
		if centre, box := differences(p, Oriented(JPEG(m), orientation), seed); centre != 0 || box != 0 {
			t.Fatalf("%+v of %v in orientation %d: off by %v and %v", p, m.Bounds(), orientation, centre, box)
		}
	}
	eachFixture(t, func(t *testing.T, file []byte) {
		if centre, box := differences(inLevels(6, 4, 3), file, 1); centre != 0 || box != 0 {
			t.Errorf("off by %v and %v", centre, box)
		}
	})
}

// Each size is the least that gets its scale, and odd, so that the last reduced pixels overhang the picture.
func TestReducingMovesNeitherNoiseNorRampsByALevel(t *testing.T) {
	p := inLevels(16, 14, 3)
	p.Reduce = true
	for _, shrink := range []int{8, 16, 32} {
		noise := Noise(shrink*p.Resize+35, shrink*p.Resize+1, 3)
		ramps := Noise(noise.Width, noise.Height, 1) // steep, so that a shift of one pixel would show
		for i := range ramps.Pix {
			x, y := float64(i%ramps.Width), float64(i/ramps.Width)
			ramps.Pix[i] = byte(128 + 60*math.Sin(x/30) + 60*math.Sin(y/30))
		}
		for name, file := range map[string][]byte{"noise": JPEG(noise), "ramps": JPEG(ramps)} {
			for orientation := 1; orientation <= 8; orientation++ {
				centre, box := differences(p, Oriented(file, orientation), uint64(orientation))
				what := fmt.Sprintf("%s, shrunk %d times in orientation %d", name, shrink, orientation)
				if centre == 0 {
					t.Errorf("%s: it was not reduced", what)
				}
				if max(centre, box) >= 1 {
					t.Errorf("%s: off by %.2f and %.2f", what, centre, box)
				}
			}
		}
	}
}

func TestAFileIsRefusedAsDecodeRefusesIt(t *testing.T) {
	p := inLevels(8, 2, 3)
	file := JPEG(Noise(24, 80, 3))
	for size := 0; size < len(file); size += 7 {
		got, want := p.ApplyFile(make([]float32, 12), file[:size]), vision.Decode(new(vision.Image), file[:size])
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("%d bytes of %d: got %v, and from Decode %v", size, len(file), got, want)
		}
	}
}

func TestAJPEGBecomesAnInputWithoutAllocating(t *testing.T) {
	p := inLevels(8, 7, 3)
	p.Reduce = true
	input := make([]float32, 3*p.Crop*p.Crop)
	var m vision.Image
	for _, file := range [][]byte{fixture("progressive.jpeg"), Oriented(JPEG(Noise(150, 130, 3)), 6)} {
		for name, call := range map[string]func(){
			"Decode":      func() { OK(vision.Decode(&m, file)) },
			"ApplyFile":   func() { OK(p.ApplyFile(input, file)) },
			"AugmentFile": func() { OK(p.AugmentFile(input, file, vision.Augmentation{}, 1)) },
		} {
			least := math.Inf(1)
			for try := 0; try < 100 && least > 0; try++ { // under the race detector, pools drop things at random
				least = min(least, testing.AllocsPerRun(1, call))
			}
			if least > 0 {
				t.Errorf("%s allocates %v times", name, least)
			}
		}
	}
}
