package dashboard

import (
	"encoding/json"
	"errors"
	"math"
	"strconv"
)

// decodeLine parses a line of JSON into a struct, and reports whether it could.
// It tolerates a field of an unexpected type, which a later version of Gaggle may have written.
func decodeLine(line []byte, into any) bool {
	err := json.Unmarshal(line, into)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return mismatch.Field != ""
	}
	return err == nil
}

// A number is a JSON value that is used only if it is a finite number.
// Anything else, such as "NaN" or a missing key, decodes without error and is encoded as null.
type number struct {
	value  float64
	finite bool
}

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	n.value = value
	n.finite = err == nil && !math.IsInf(value, 0) && !math.IsNaN(value)
	return nil
}

func (n number) MarshalJSON() ([]byte, error) {
	if !n.finite {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, n.value, 'g', -1, 64), nil
}
