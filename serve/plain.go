package serve

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/tensor"
)

// plain is the protocol of POST /NAME. The body is an image file, a multipart form of them, or {"images": […]}
// with numbers or with files in base64.
// A model that takes no images speaks [v2] here too, so that a lone [Handler] can serve it.
type plain struct{}

func (plain) decode(x *exchange, v *version, r *http.Request) error {
	if !v.model.TakesImages() {
		err := x.readV2(v, r.Header)
		if err != nil && !bytes.Contains(x.body, []byte(`"inputs"`)) { // the client does not know the protocol
			return fmt.Errorf("%s takes no images, only tensors in the Open Inference Protocol: %w", x.modelName, err)
		}
		return err
	}

	top, err := parseTop(r)
	if err != nil {
		return err
	}
	x.top = top
	for i := range x.wanted {
		x.wanted[i] = true
	}

	// An image is also recognised by its content, since curl and others label any body as a URL-encoded form.
	contentType := r.Header.Get("Content-Type")
	mediaType := strings.ToLower(contentType)
	switch {
	case strings.HasPrefix(mediaType, "multipart/"):
		if err := x.readForm(contentType); err != nil {
			return err
		}
		return x.shapeFiles(v)
	case strings.HasPrefix(mediaType, "image/"), isImage(x.body):
		x.files = append(x.files, file{content: x.body})
		return x.shapeFiles(v)
	}

	if err := x.readImages(&v.inputs[0]); err != nil {
		return fmt.Errorf(`expected an image file, or JSON with "images" of shape %s; found %w`,
			v.inputs[0].shapeText, err)
	}
	if len(x.files) > 0 {
		return x.shapeFiles(v)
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

// readImages reads a body of {"images": […]} into x.files, or else into the input, whose shape it checks.
// Its errors name what was found, to follow the word "found".
func (x *exchange) readImages(input *port) error {
	p, images := &x.parser, &x.inputs[0]
	p.Reset(x.body)
	if len(bytes.TrimSpace(x.body)) == 0 {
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
		if first := p.PeekFirst(); first == '"' || first == '{' {
			return p.List(func() error { return x.readBase64File(p) })
		}
		return p.Array(images, tensor.F32, maxNumbers)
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
	if len(x.files) == 0 && (images.Len() == 0 || !input.takes(images.Shape)) {
		return fmt.Errorf("shape %s", tensorjson.Brackets(images.Shape))
	}
	return nil
}

func (plain) encode(x *exchange, v *version, header http.Header) {
	b := x.reply
	switch v.model.Kind {
	case models.TensorModel:
		v2{}.encode(x, v, header)
		return
	case models.Classifier:
		b = x.appendClasses(b, v)
	default:
		b = x.appendOutputs(b, v)
	}
	header["Content-Type"] = jsonType
	b = append(b, `,"version":`...)
	b = appendInt(b, v.number)
	x.reply = append(b, "}\n"...)
}

// appendClasses begins the reply of a classifier.
func (x *exchange) appendClasses(b []byte, v *version) []byte {
	outputs := x.outputs[0].Floats()
	b = append(b, `{"result":`...)
	b = appendRows(b, outputs, v, appendClass)
	b = append(b, `,"labels":`...)
	b = appendRows(b, outputs, v, appendLabel)
	b = append(b, `,"probabilities":`...)
	b = appendRows(b, outputs, v, appendProbability)
	if x.top > 0 {
		b = append(b, `,"top":`...)
		b = appendRows(b, outputs, v, x.appendTop)
	}
	return b
}

// appendOutputs begins the reply of any other model: its outputs by name, as nested lists.
func (x *exchange) appendOutputs(b []byte, v *version) []byte {
	b = append(b, `{"outputs":{`...)
	for i, output := range v.outputs {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, output.jsonName...)
		b = append(b, ':')
		b = x.outputs[i].AppendNested(b)
	}
	return append(b, '}')
}

// appendTop appends a JSON list of the x.top likeliest classes of a row, best first.
func (x *exchange) appendTop(b []byte, row []float32, v *version) []byte {
	row = v.model.ClassScores(row)
	b = append(b, '[')
	for i, class := range scores.Top(row, x.top) {
		if i > 0 {
			b = append(b, ',')
		}
		probability := float32(v.model.Probability(row, class))
		b = fmt.Appendf(b, `{"class":%d,"label":%s,"probability":%g}`, class, v.jsonLabels[class], probability)
	}
	return append(b, ']')
}
