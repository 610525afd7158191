package report

import (
	"context"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/web"
	"github.com/gaggle-ml/gaggle/train"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyles string
)

// pageMistakes is the most thumbnails that the page has.
const pageMistakes = 48

// A page holds what page.html shows.
type page struct {
	*Report
	Styles template.CSS
	Logo   template.URL

	Interval   [2]float64
	Labelled   int // the classes that have samples
	Wrong      int
	Matrix     matrix
	Confusions []confusionRow
	ClassRows  []classRow
	Mistakes   []mistake
}

type confusionRow struct {
	Label, Class   string
	Count, Samples int // of the label
}

type classRow struct {
	train.ClassScore
	Commonest confusionRow // its Count is 0 if no sample was wrong
}

type mistake struct {
	thumbnail
	File, Label, Class string
	Probability        float64
}

// WritePage writes a page of HTML that needs no other file and runs no script.
func (r *Report) WritePage(ctx context.Context, w io.Writer) error {
	names, confusions, wrong := r.names(), r.confusions(), r.mistakes()
	p := page{
		Report:   r,
		Styles:   template.CSS(web.BaseStyles + pageStyles),
		Logo:     dataURL("image/svg+xml", []byte(web.Logo)),
		Interval: r.interval(),
		Wrong:    len(wrong),
		Matrix:   r.matrix(names, confusions),
	}
	p.addClasses(names, confusions)

	var err error
	p.Mistakes, err = describeEach(first(wrong, pageMistakes), func(p train.Prediction) (mistake, error) {
		return r.mistake(ctx, p, names)
	})
	if err != nil {
		return err
	}

	functions := template.FuncMap{"percent": percent, "share": share, "base": filepath.Base}
	t := template.Must(template.New("page").Funcs(functions).Parse(pageTemplate))
	var text strings.Builder
	if err := t.Execute(&text, p); err != nil {
		return err
	}
	_, err = io.WriteString(w, strings.ToValidUTF8(text.String(), "\uFFFD")) // a file's name may be any bytes
	return err
}

// addClasses fills the tables of confusions and of classes.
func (p *page) addClasses(names []string, confusions []confusion) {
	shown := max(12, len(p.Matrix.Rows)*3/4) // about as tall as the matrix beside them
	commonest := make([]confusionRow, len(p.Classes))
	for i, c := range confusions {
		row := confusionRow{names[c.label], names[c.class], c.count, p.Classes[c.label].Samples}
		if i < shown {
			p.Confusions = append(p.Confusions, row)
		}
		if commonest[c.label].Count == 0 {
			commonest[c.label] = row
		}
	}
	for _, class := range p.worstFirst() {
		row := classRow{p.Classes[class], commonest[class]}
		row.Name = names[class]
		p.ClassRows = append(p.ClassRows, row)
		if row.Samples > 0 {
			p.Labelled++
		}
	}
}

func (r *Report) mistake(ctx context.Context, p train.Prediction, names []string) (mistake, error) {
	file, err := r.Data.SampleName(ctx, p.Row)
	if err != nil {
		return mistake{}, err
	}
	var e data.Example
	if err := r.Data.Read(ctx, p.Row, &e); err != nil {
		return mistake{}, err
	}
	small, err := newThumbnail(&e.Image)
	return mistake{small, file, names[p.Label], names[p.Class], p.Probability}, err
}

// percent rounds to a tenth, but never up to 100%, which would hide a few mistakes among many samples.
func percent(x float64) string {
	if x < 1 {
		x = min(x, 0.999)
	}
	return fmt.Sprintf("%.1f%%", 100*x)
}

// share returns a percentage, or a dash if it is undefined.
func share(part, whole int) string {
	if whole == 0 {
		return "–"
	}
	return percent(float64(part) / float64(whole))
}
