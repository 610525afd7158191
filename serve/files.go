package serve

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/serve/internal/tensorjson"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// A file is an image of a request that is yet to be decoded.
type file struct {
	name    string // from a form, for messages; it may be empty
	content []byte
}

var errTooManyFiles = statusf(http.StatusRequestEntityTooLarge, "more than %d files", maxFiles)

// readForm sets x.files from a multipart body. It takes each part that has a file name or whose content is an image.
// The parts overwrite what has been read of the body, so they take no memory beyond that which is reserved for it.
func (x *exchange) readForm(contentType string) error {
	_, params, err := mime.ParseMediaType(contentType)
	if err != nil {
		return fmt.Errorf("the form cannot be read: %w", err)
	}

	form := multipart.NewReader(bytes.NewReader(x.body), params["boundary"])
	contents := bytes.NewBuffer(x.body[:0])
	chunk := make([]byte, 4<<10) // which is all that the form's reader gives at once
	for parts := 0; ; parts++ {
		f, err := nextPart(form, contents, chunk)
		if err == io.EOF {
			break
		}
		if parts == maxFiles {
			return errTooManyFiles
		}
		if err != nil {
			return fmt.Errorf("the form cannot be read: %w", err)
		}
		if f.name != "" || isImage(f.content) {
			x.files = append(x.files, f)
		}
	}

	if len(x.files) == 0 {
		return errors.New("the form has no image file: with curl, that is -F a=@FILE")
	}
	return nil
}

// isImage also takes images of a format that cannot be read, so that the refusal names it.
func isImage(content []byte) bool {
	return vision.IsImage(content) || imagefile.ForeignFormat("", content) != ""
}

// nextPart appends the next part of a form to contents, by way of chunk. After the last, it returns io.EOF.
func nextPart(form *multipart.Reader, contents *bytes.Buffer, chunk []byte) (file, error) {
	part, err := form.NextPart()
	if err != nil {
		return file{}, err
	}
	start := contents.Len()
	// The buffer's own ReadFrom is hidden, since it would give the reader unread bytes of the body as scratch space.
	_, err = io.CopyBuffer(struct{ io.Writer }{contents}, part, chunk)
	return file{name: part.FileName(), content: contents.Bytes()[start:]}, err
}

// readBase64File adds to x.files an image that JSON holds in base64: a string, a data URL, or {"b64": string}.
// Its errors name what was found, to follow the word "found".
func (x *exchange) readBase64File(p *tensorjson.Parser) error {
	if len(x.files) == maxFiles {
		return errTooManyFiles
	}
	text, err := readBase64Text(p)
	if err != nil {
		return err
	}
	if bytes.HasPrefix(text, []byte("data:")) {
		text = text[bytes.IndexByte(text, ',')+1:]
	}
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	content, err := encoding.AppendDecode(nil, bytes.TrimRight(text, "=\r\n"))
	if err != nil {
		return fmt.Errorf("in image %d, %w", len(x.files), err)
	}
	x.files = append(x.files, file{content: content})
	return nil
}

func readBase64Text(p *tensorjson.Parser) (text []byte, err error) {
	if p.Peek() != '{' {
		return p.String()
	}
	err = p.Object(func(key []byte) (err error) {
		if string(key) != "b64" {
			return p.Skip()
		}
		text, err = p.String()
		return err
	})
	if err == nil && text == nil {
		return nil, errors.New(`an object with no "b64"`)
	}
	return text, err
}

// shapeFiles gives the input the shape that the request's files will have, once they are decoded.
func (x *exchange) shapeFiles(v *version) error {
	input := &x.inputs[0]
	input.Reset(tensor.F32)
	input.Shape = append(input.Shape, len(x.files))
	input.Shape = append(input.Shape, v.imageShape...)

	if most := max(1, maxNumbers/v.imageSize); len(x.files) > most {
		return statusf(http.StatusRequestEntityTooLarge,
			"a request to %s may hold up to %d images, found %d", x.modelName, most, len(x.files))
	}
	if !v.inputs[0].takes(input.Shape) {
		return fmt.Errorf("%d images, where %s takes %d at a time", len(x.files), x.modelName, v.inputs[0].Shape[0])
	}
	return nil
}

// decodeFiles turns the request's files, if it has any, into its input, with the model's own preprocessing.
func (h *Handler) decodeFiles(x *exchange, v *version) error {
	if len(x.files) == 0 {
		return nil
	}
	pixels := x.inputs[0].Extend(len(x.files) * v.imageSize)
	for i, f := range x.files {
		err := h.decodeFile(&x.job, v, pixels[i*v.imageSize:], f.content)
		if err == nil {
			continue
		}
		if f.name != "" {
			return badRequest(fmt.Errorf("image %d, %.80q: %w", i, f.name, err))
		}
		return badRequest(fmt.Errorf("image %d: %w", i, err))
	}
	return nil
}

// decodeFile decodes and preprocesses one image into dst. It takes a turn for this file alone,
// so that a request with many files does not hold up the others.
func (h *Handler) decodeFile(j *job, v *version, dst []float32, content []byte) error {
	width, height, err := vision.DecodeSize(content)
	if err != nil {
		return err
	}
	if float64(width)*float64(height) > maxPixels {
		return statusf(http.StatusRequestEntityTooLarge,
			"it is %d×%d, and an image may have up to %d pixels", width, height, maxPixels)
	}

	return h.decode(j, width*height, func() error { return v.model.Preprocess.ApplyFile(dst, content) })
}
