package term

import (
	"encoding/json"
	"io"
	"strings"
	"time"
)

// NewJSON returns a display that writes each line to w as an object, with the keys "time" and "msg".
func NewJSON(w io.Writer) *Display { return New(jsonLines{w}) }

// jsonLines takes one line in each Write.
type jsonLines struct{ w io.Writer }

func (j jsonLines) Write(line []byte) (int, error) {
	encoder := json.NewEncoder(j.w)
	encoder.SetEscapeHTML(false)
	return len(line), encoder.Encode(struct {
		Time    time.Time `json:"time"`
		Message string    `json:"msg"`
	}{time.Now().UTC(), strings.TrimSuffix(string(line), "\n")})
}
