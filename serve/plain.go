package serve

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/vision"
)

// plain is the dialect of POST /NAME. It goes by a body's content, since curl and others mislabel it.
type plain struct{}

func (plain) decode(x *exchange, v *version, r *http.Request) (err error) {
	if x.top = 0; r.URL.RawQuery != "" && r.URL.Query().Has("top") {
		if x.top, err = strconv.Atoi(r.URL.Query().Get("top")); err != nil || x.top < 1 || x.top > maxTop {
			return fmt.Errorf("expected top to be from 1 to %d", maxTop)
		}
	}
	contentType := r.Header.Get("Content-Type")
	switch kind := strings.ToLower(contentType); {
	case strings.HasPrefix(kind, "multipart/"):
		return x.formFiles(contentType)
	case strings.HasPrefix(kind, "image/"), vision.IsImage(x.body):
		x.files = append(x.files, file{content: x.body})
		return nil
	}
	if err = x.readImages(); err == nil && (len(x.images.Values) == 0 || !slices.Equal(x.images.Shape[1:], v.input)) {
		err = fmt.Errorf("shape %s", tensorjson.Brackets(x.images.Shape))
	}
	if err != nil {
		return fmt.Errorf(`expected an image file, or JSON with "images" of shape [N]%s; found %w`, tensorjson.Brackets(v.input), err)
	}
	return nil
}

func (x *exchange) readImages() error {
	p, found := &x.parser, false
	if p.Reset(x.body); p.End() == nil {
		return errors.New("an empty body")
	}
	err := p.Object(func(key []byte) error {
		if string(key) != "images" {
			return p.Skip()
		} else if found {
			return errors.New("a duplicate of that key")
		}
		found = true
		return p.Array(&x.images, maxNumbers)
	})
	if err == nil {
		err = p.End()
	}
	if err == nil && !found {
		return errors.New("no such key")
	}
	return err
}

func (plain) encode(x *exchange, v *version, header http.Header) {
	header["Content-Type"] = jsonType
	b := appendEach(append(x.reply, `{"result":`...), x.outputs, v, appendClass)
	b = appendEach(append(b, `,"labels":`...), x.outputs, v, appendLabel)
	b = appendEach(append(b, `,"probabilities":`...), x.outputs, v, appendProbability)
	if x.top > 0 {
		b = appendEach(append(b, `,"top":`...), x.outputs, v, x.appendTop)
	}
	x.reply = append(strconv.AppendInt(append(b, `,"version":`...), int64(v.number), 10), "}\n"...)
}

// appendEach appends a JSON list of something about each row of outputs.
func appendEach(b []byte, outputs []float32, v *version, one func([]byte, []float32, *version) []byte) []byte {
	for at, mark := 0, byte('['); at < len(outputs); at, mark = at+v.classes, ',' {
		b = one(append(b, mark), outputs[at:][:v.classes], v)
	}
	return append(b, ']')
}

func appendClass(b []byte, row []float32, _ *version) []byte {
	return strconv.AppendInt(b, int64(scores.Best(row)), 10)
}

func appendLabel(b []byte, row []float32, v *version) []byte {
	return append(b, v.labels[scores.Best(row)]...)
}

// probability returns that of a row's best class.
func probability(row []float32) float32 {
	return float32(math.Exp(float64(row[scores.Best(row)]) - scores.LogSumExp(row)))
}

func appendProbability(b []byte, row []float32, _ *version) []byte {
	return appendFloat(b, probability(row))
}

func appendFloat(b []byte, x float32) []byte { return strconv.AppendFloat(b, float64(x), 'g', -1, 32) }

func (x *exchange) appendTop(b []byte, row []float32, v *version) []byte {
	classes, total, mark := make([]int, len(row)), scores.LogSumExp(row), '['
	for class := range classes {
		classes[class] = class
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(row[b], row[a]) })
	for _, class := range classes[:min(x.top, len(row))] {
		b = fmt.Appendf(b, `%c{"class":%d,"label":%s,"probability":%g}`, mark, class, v.labels[class], float32(math.Exp(float64(row[class])-total)))
		mark = ','
	}
	return append(b, ']')
}
