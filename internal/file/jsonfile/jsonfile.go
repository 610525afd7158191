// Package jsonfile reads the small stored JSON files, each of which carries the version of its format.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// ErrNewer is wrapped by the error for a file that a later version of Gaggle wrote in a newer format.
// Unlike a damaged file, such a file must not be overwritten.
var ErrNewer = errors.New("upgrade Gaggle")

// Read decodes a file into v, if its "format" is from 1 to newest.
func Read(path string, newest int, v any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := Decode(text, newest, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode is like Read, for text in memory.
func Decode(text []byte, newest int, v any) error {
	text = bytes.TrimPrefix(text, []byte("\ufeff")) // some editors add a byte order mark

	// The format is read first, since a newer one may not fit v.
	var head struct{ Format int }
	if err := json.Unmarshal(text, &head); err != nil {
		return fmt.Errorf("damaged: %w", err)
	}
	if head.Format > newest {
		return fmt.Errorf("it has format %d, and this version of Gaggle reads up to %d: %w", head.Format, newest, ErrNewer)
	}
	if head.Format < 1 {
		return fmt.Errorf("not a file of Gaggle's: expected a format from 1 to %d, found %d", newest, head.Format)
	}

	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("damaged: %w", err)
	}
	return nil
}

// As gives a type to a value that was decoded without one. It returns the zero T if the value has another form.
func As[T any](decoded any) T {
	var typed, zero T
	text, _ := json.Marshal(decoded) // which came from JSON
	if json.Unmarshal(text, &typed) != nil {
		return zero
	}
	return typed
}
