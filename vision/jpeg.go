package vision

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
)

// maxScans bounds the passes over the picture that a few bytes each can ask for. Encoders write about ten.
const maxScans = 256

func readJPEG(dst *Image, file []byte, c image.Config) error {
	if err := checkScans(file); err != nil {
		return err
	}
	return plain(jpeg.Decode)(dst, file, c)
}

// checkScans walks a JPEG's markers for what the decoder lets pass: a colour component that no scan supplies,
// which it would leave blank, and scans without number.
func checkScans(file []byte) error {
	const startOfFrame, startOfScan, firstRestart, startOfImage, endOfImage = 0xc0, 0xda, 0xd0, 0xd8, 0xd9
	var missing [256]bool // by component
	for scans := 0; ; {
		i := bytes.IndexByte(file, 0xff)
		if i < 0 || i+1 == len(file) {
			return errors.New("it ends before its end marker")
		}
		marker := file[i+1]
		switch file = file[i+1:]; {
		case marker == endOfImage && missing != [256]bool{}:
			return errors.New("a colour component has no data")
		case marker == endOfImage:
			return nil
		case marker == 0 || marker == 0xff || firstRestart <= marker && marker <= startOfImage || len(file) < 3:
			continue // no segment follows
		}
		end := min(1+max(int(file[1])<<8|int(file[2]), 2), len(file))
		segment := file[3:end]
		switch file = file[end:]; marker {
		case startOfFrame, startOfFrame + 1, startOfFrame + 2:
			for i := 6; i < len(segment); i += 3 {
				missing[segment[i]] = true
			}
		case startOfScan:
			for i := 1; i < len(segment)-3; i += 2 {
				missing[segment[i]] = false
			}
			if scans++; scans > maxScans {
				return unsupported(fmt.Sprintf("it has over %d scans", maxScans))
			}
		}
	}
}
