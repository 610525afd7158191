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

// plain is the protocol of POST /NAME. The body is an image file, a multipart form of them, or {"images": […]}.
type plain struct{}

func (plain) decode(x *exchange, v *version, r *http.Request) error {
	top, err := parseTop(r)
	if err != nil {
		return err
	}
	x.top = top

	// An image is also recognised by its content, since curl and others label any body as a URL-encoded form.
	contentType := r.Header.Get("Content-Type")
	mediaType := strings.ToLower(contentType)
	switch {
	case strings.HasPrefix(mediaType, "multipart/"):
		return x.readForm(contentType)
	case strings.HasPrefix(mediaType, "image/"), vision.IsImage(x.body):
		x.files = append(x.files, file{content: x.body})
		return nil
	}

	if err := x.readImages(v.inputShape); err != nil {
		shape := tensorjson.Brackets(v.inputShape)
		return fmt.Errorf(`expected an image file, or JSON with "images" of shape [N]%s; found %w`, shape, err)
	}
	return nil
}

// parseTop returns the K of ?top=K, or 0 if the request has none.
func parseTop(r *http.Request) (int, error) {
	if r.URL.RawQuery == "" { // the usual case, in which Query would allocate for nothing
		return 0, nil
	}
	query := r.URL.Query()
	if !query.Has("top") {
		return 0, nil
	}
	top, err := strconv.Atoi(query.Get("top"))
	if err != nil || top < 1 || top > maxTop {
		return 0, fmt.Errorf("expected top to be from 1 to %d", maxTop)
	}
	return top, nil
}

// readImages sets x.images from a body of {"images": […]}, and checks the shape of each image.
// Its errors name what was found, to follow the word "found".
func (x *exchange) readImages(imageShape []int) error {
	p := &x.parser
	p.Reset(x.body)
	if p.End() == nil {
		return errors.New("an empty body")
	}

	found := false
	err := p.Object(func(key []byte) error {
		if string(key) != "images" {
			return p.Skip()
		}
		if found {
			return errors.New("a duplicate of that key")
		}
		found = true
		return p.Array(&x.images, maxNumbers)
	})
	if err != nil {
		return err
	}
	if err := p.End(); err != nil {
		return err
	}

	if !found {
		return errors.New("no such key")
	}
	if len(x.images.Values) == 0 || !slices.Equal(x.images.Shape[1:], imageShape) {
		return fmt.Errorf("shape %s", tensorjson.Brackets(x.images.Shape))
	}
	return nil
}

func (plain) encode(x *exchange, v *version, header http.Header) {
	header["Content-Type"] = jsonType

	b := append(x.reply, `{"result":`...)
	b = appendRows(b, x.outputs, v, appendClass)
	b = append(b, `,"labels":`...)
	b = appendRows(b, x.outputs, v, appendLabel)
	b = append(b, `,"probabilities":`...)
	b = appendRows(b, x.outputs, v, appendProbability)
	if x.top > 0 {
		b = append(b, `,"top":`...)
		b = appendRows(b, x.outputs, v, x.appendTop)
	}
	b = append(b, `,"version":`...)
	b = appendInt(b, v.number)
	x.reply = append(b, "}\n"...)
}

// appendTop appends a JSON list of the x.top likeliest classes of a row, best first.
func (x *exchange) appendTop(b []byte, row []float32, v *version) []byte {
	classes := make([]int, len(row))
	for class := range classes {
		classes[class] = class
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(row[b], row[a]) })

	logTotal := scores.LogSumExp(row)
	b = append(b, '[')
	for i, class := range classes[:min(x.top, len(row))] {
		if i > 0 {
			b = append(b, ',')
		}
		probability := float32(math.Exp(float64(row[class]) - logTotal))
		b = fmt.Appendf(b, `{"class":%d,"label":%s,"probability":%g}`, class, v.jsonLabels[class], probability)
	}
	return append(b, ']')
}
