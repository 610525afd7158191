package serve

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/vision"
)

// A file is an image that is yet to be decoded.
type file struct {
	name    string
	content []byte
}

var errManyFiles = statusf(http.StatusRequestEntityTooLarge, "more than %d files", mostFiles)

// formFiles takes every part of a form that has a file's name, or is an image.
func (x *exchange) formFiles(contentType string) error {
	_, params, err := mime.ParseMediaType(contentType)
	form := multipart.NewReader(bytes.NewReader(x.body), params["boundary"])
	for parts := 0; err == nil; parts++ {
		var part *multipart.Part
		var content []byte
		if part, err = form.NextPart(); err == nil {
			content, err = io.ReadAll(part)
		}
		if parts == mostFiles {
			return errManyFiles
		} else if err == nil && (part.FileName() != "" || vision.IsImage(content)) {
			x.files = append(x.files, file{part.FileName(), content})
		}
	}
	switch {
	case err != io.EOF:
		return fmt.Errorf("the form cannot be read: %w", err)
	case len(x.files) == 0:
		return errors.New("the form has no image file: with curl, that is -F a=@FILE")
	}
	return nil
}

// prepare turns any files into images, as the model was trained to see them.
func (h *Handler) prepare(x *exchange, v *version) error {
	if len(x.files) == 0 {
		return nil
	}
	x.images.Values = slices.Grow(x.images.Values[:0], len(x.files)*v.rowSize)[:len(x.files)*v.rowSize]
	for i, f := range x.files {
		if err := h.decodeFile(&x.job, v, x.images.Values[i*v.rowSize:], f.content); err != nil && f.name != "" {
			return badRequest(fmt.Errorf("image %d, %.80q: %w", i, f.name, err))
		} else if err != nil {
			return badRequest(fmt.Errorf("image %d: %w", i, err))
		}
	}
	return nil
}

// decodeFile takes a turn for one file, so that a request with many lets others pass.
func (h *Handler) decodeFile(j *job, v *version, dst []float32, content []byte) error {
	width, height, err := vision.DecodeSize(content)
	if err != nil {
		return err
	} else if float64(width)*float64(height) > maxPixels {
		return statusf(http.StatusRequestEntityTooLarge, "it is %d×%d, and an image may have up to %d pixels", width, height, maxPixels)
	}
	select {
	case h.decoding <- struct{}{}:
		defer func() { <-h.decoding }()
	case <-j.ctx.Done():
	}
	if err := j.expired(time.Now()); err != nil {
		return err
	}
	var image vision.Image
	if err := vision.Decode(&image, content); err != nil {
		return err
	}
	return v.model.Preprocess.Apply(dst, &image)
}
