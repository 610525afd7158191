package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
)

// Check returns an error if [Write] could not make a file at path, or would replace something other than a file.
// It leaves nothing behind.
func Check(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.IsDir():
		return errors.New("it is a folder")
	case !info.Mode().IsRegular():
		return errors.New("it is not an ordinary file")
	}

	created := errors.New("the temporary file was created")
	if err := Write(path, func(io.Writer) error { return created }); !errors.Is(err, created) {
		return err
	}
	return nil
}
