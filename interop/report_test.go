package interop

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// scoredFolder writes a folder of classes of uneven sizes, and a model that has learnt a little of it. The model also
// has a class that the folder lacks. A fifth of the images are like those of another class.
func scoredFolder(t *testing.T, classes, most int) (model, photos string, names []string) {
	model, photos = filepath.Join(t.TempDir(), "model"), t.TempDir()
	random := rand.New(rand.NewPCG(1, uint64(classes)))
	for class := range classes {
		name := fmt.Sprint("class ", class)
		if odd := []string{markup, strings.Repeat("long", 40), "=1+1"}; class < len(odd) {
			name = odd[class]
		}
		names = append(names, name)
		for i := range 1 + random.IntN(most) {
			like := class
			if random.IntN(5) == 0 {
				like = random.IntN(classes)
			}
			WriteFile(filepath.Join(photos, name, fmt.Sprintf(`%d"%s.png`, i, markup)), blocks(like, random))
		}
	}
	names = append(names, "absent")

	m := Must(models.New(models.Architecture{Name: "convnet", LayerSize: 16, Classes: len(names)}, 1))
	m.Labels = names
	Must(train.Run(t.Context(), m, Must(folder.Open(photos)), train.Config{Epochs: max(1, 36/classes), BatchSize: 8, Threads: 1}))
	OK(m.Save(model))
	return model, photos, names
}

// blocks returns a noisy picture of the bits of a number. One in ten is larger than a thumbnail.
func blocks(number int, random *rand.Rand) []byte {
	side := 28
	if random.IntN(10) == 0 {
		side = 200
	}
	picture := image.NewGray(image.Rect(0, 0, side, side))
	for y := range side {
		for x := range side {
			bit := (number*40503 + 1) >> (4*y/side*4 + 4*x/side) & 1
			picture.SetGray(x, y, color.Gray{Y: uint8(200*bit + random.IntN(50))})
		}
	}
	var file bytes.Buffer
	OK((&png.Encoder{CompressionLevel: png.NoCompression}).Encode(&file, picture))
	return file.Bytes()
}

type classifierFigures struct {
	Accuracy float64
	Interval [2]float64 `json:"accuracy_interval"`
	Balanced float64    `json:"balanced_accuracy"`
	Classes  []struct {
		Name              string
		Samples           int
		Recall, Precision float64
	}
	Confusion [][]int
}

func TestEvalAgreesWithScikitLearn(t *testing.T) {
	model, photos, names := scoredFolder(t, 12, 30)
	mistakes := filepath.Join(t.TempDir(), "mistakes.csv")
	var got, want classifierFigures
	OK(json.Unmarshal(output(t, bounded(t, gaggle(), "eval", model, "--data", photos, "--mistakes", mistakes, "--json")), &got))

	// The predictions come from gaggle predict, and the labels from the folders.
	var labels, predictions []string
	wrong := map[string]float64{}
	for line := range bytes.Lines(output(t, bounded(t, gaggle(), "predict", model, photos, "--json"))) {
		var answer struct {
			File, Label string
			Probability float64
		}
		OK(json.Unmarshal(line, &answer))
		label := filepath.Base(filepath.Dir(answer.File))
		labels, predictions = append(labels, label), append(predictions, answer.Label)
		if label != answer.Label {
			wrong[answer.File] = answer.Probability
		}
	}
	python(t, "zoo", "metrics.py", map[string]any{"labels": labels, "predictions": predictions, "names": names}, &want)
	gap := math.Abs(got.Balanced-want.Balanced) + math.Abs(got.Interval[0]-want.Interval[0]) + math.Abs(got.Interval[1]-want.Interval[1])
	if gap > 1e-12 || got.Accuracy != want.Accuracy || !reflect.DeepEqual(got.Classes, want.Classes) || !reflect.DeepEqual(got.Confusion, want.Confusion) {
		t.Errorf("got %+v,\nand scikit-learn gives %+v", got, want)
	}

	rows := Must(csv.NewReader(bytes.NewReader(Must(os.ReadFile(mistakes)))).ReadAll())[1:]
	if len(rows) != len(wrong) || len(rows) < 10 || len(rows) > len(labels)-10 {
		t.Errorf("%d rows list the %d mistakes in %d samples", len(rows), len(wrong), len(labels))
	}
	before := 1.0
	for _, row := range rows {
		probability := Must(strconv.ParseFloat(row[3], 64))
		if probability > before || math.Abs(probability-wrong[row[0]]) > 1e-5 {
			t.Errorf("after %v comes %q, to which predict gave %v", before, row, wrong[row[0]])
		}
		before = probability
	}
}

func TestReportPage(t *testing.T) {
	needChromium(t)
	for _, c := range []struct{ classes, most int }{{3, 40}, {1000, 2}} {
		t.Run(strconv.Itoa(c.classes), func(t *testing.T) {
			model, photos, _ := scoredFolder(t, c.classes, c.most)
			page := filepath.Join(t.TempDir(), "report.html")
			var figures classifierFigures
			OK(json.Unmarshal(output(t, bounded(t, gaggle(), "eval", model, "--data", photos, "--report", page, "--json")), &figures))
			if size := Must(os.Stat(page)).Size(); size > 1<<20 {
				t.Errorf("the page takes %d bytes", size)
			}

			b := newBrowser(t, "file://"+page)
			b.sees(".stats", fmt.Sprintf("%.1f%%", 100*figures.Accuracy))
			b.sees("#classes td", markup)
			b.sees("figcaption", markup)
			b.counts("script", 0)
			b.until(`[...document.images].every((image) => image.naturalWidth > 0 && image.naturalWidth <= 192)`)
			b.until(`document.querySelectorAll("#classes tbody tr").length >= %d`, c.classes)
			b.until(`document.querySelectorAll(".matrix tbody tr").length <= 24 && document.body.scrollHeight < 4000`)
			if c.classes == 3 {
				b.sees(".matrix th", markup)
				b.until(`Number(document.querySelector(".matrix tbody tr").cells[2].textContent) === %d`, figures.Confusion[0][1])
			}
			b.fits(fmt.Sprint("report-", c.classes))
		})
	}
}
