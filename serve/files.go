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
			return statusf(http.StatusRequestEntityTooLarge, "a form may have up to %d parts", mostFiles)
		} else if err == nil && (part.FileName() != "" || vision.IsImage(content)) {
			x.files = append(x.files, file{part.FileName(), content})
		}
	}
	switch {
	case err != io.EOF:
		return fmt.Errorf("the form cannot be read: %w", err)
	case len(x.files) == 0:
		return errors.New("the form has no image file")
	}
	return nil
}

// prepare turns any files into images, as the model was trained to see them.
func (h *Handler) prepare(x *exchange, v *version) error {
	if len(x.files) == 0 {
		return nil
	}
	select {
	case h.decoding <- struct{}{}:
		defer func() { <-h.decoding }()
	case <-x.job.ctx.Done():
	}
	x.images.Values = slices.Grow(x.images.Values[:0], len(x.files)*v.rowSize)[:len(x.files)*v.rowSize]
	var image vision.Image
	for i, f := range x.files {
		if err := x.job.expired(time.Now()); err != nil {
			return err
		}
		width, height, err := vision.DecodeSize(f.content)
		if err == nil && float64(width)*float64(height) > maxPixels {
			err = statusf(http.StatusRequestEntityTooLarge, "it is %d×%d, and an image may have up to %d pixels", width, height, maxPixels)
		}
		if err == nil {
			err = vision.Decode(&image, f.content)
		}
		if err == nil {
			err = v.model.Preprocess.Apply(x.images.Values[i*v.rowSize:], &image)
		}
		if err != nil && f.name != "" {
			return badRequest(fmt.Errorf("image %d, %.80q: %w", i, f.name, err))
		} else if err != nil {
			return badRequest(fmt.Errorf("image %d: %w", i, err))
		}
	}
	return nil
}
