package hdf5

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrCorrupt marks an error in the contents of a file, as opposed to a failure to read it.
var ErrCorrupt = errors.New("corrupt file")

// corrupt returns an error that matches ErrCorrupt.
func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// unsupported returns an error that matches errors.ErrUnsupported. The arguments name the feature.
func unsupported(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}

// An unsupportedError names a feature of HDF5 that this package does not read.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) + " is not supported" }
func (unsupportedError) Unwrap() error   { return errors.ErrUnsupported }

// notExist returns an error that matches fs.ErrNotExist.
func notExist(format string, args ...any) error {
	return notExistError(fmt.Sprintf(format, args...))
}

// A notExistError matches fs.ErrNotExist without its text, which would blame the file rather than the key.
type notExistError string

func (e notExistError) Error() string { return string(e) }
func (notExistError) Unwrap() error   { return fs.ErrNotExist }
