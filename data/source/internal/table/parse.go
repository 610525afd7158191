package table

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxBytes     = 1 << 30 // in a table
	maxTitleRows = 20      // above the header
	separators   = ",;\t|"
)

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readText reads a file as UTF-8, unless a byte order mark says UTF-16.
func readText(fsys fs.FS, name string) (string, error) {
	info, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	case info.Size() > maxBytes:
		return "", fmt.Errorf("a table may take up to %d GiB", maxBytes>>30)
	}
	content, err := fs.ReadFile(fsys, name)
	if err != nil {
		return "", err
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return string(content), err
}

// parse returns the rows of a table in any of the formats. A name such as a.jsonl rules out CSV.
func parse(name, text string, c Columns) ([]row, error) {
	if strings.HasPrefix(text, "PK\x03\x04") || strings.HasPrefix(text, "\xd0\xcf\x11\xe0") {
		return nil, errors.New("it is a workbook, such as .xlsx, and not text: save it as CSV")
	}
	text = newlines.Replace(text)
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return nil, fmt.Errorf("line %d is not UTF-8 text: save the table as CSV UTF-8", number)
		}
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") || strings.Contains(path.Ext(name), "json") {
		return parseJSONLines(text, c)
	}
	return parseCSV(text, c)
}

func parseCSV(text string, c Columns) ([]row, error) {
	r, header, err := findHeader(text, c)
	if err != nil {
		return nil, err
	}
	at := c.find(header)
	var rows []row
	for {
		cells, err := r.Read()
		if err == io.EOF {
			return rows, nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok { // text in memory gives no other error
			return nil, fmt.Errorf("line %d: %w", bad.StartLine, bad.Err)
		}
		if len(filled(cells)) == 0 {
			continue
		}
		line, _ := r.FieldPos(0)
		row := at.row(line, cells)
		if len(cells) > len(header) && len(filled(cells[len(header):])) > 0 {
			row.fault = fmt.Sprintf("it has %d cells, and the header %d: a cell with %q in it needs quotes",
				len(cells), len(header), r.Comma)
		}
		rows = append(rows, row)
	}
}

// findHeader tries each separator on the first rows, until one has the columns. So it passes over a title, and Excel's
// "sep=;". It returns that row, and a reader of those after it.
func findHeader(text string, c Columns) (*csv.Reader, []string, error) {
	var widest, withFiles []string // what may have been meant for the header
	for _, separator := range separators {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma = separator
		r.FieldsPerRecord = -1
		r.TrimLeadingSpace = separator != '\t' // or it would take empty cells for space
		for range maxTitleRows + 1 {
			cells, err := r.Read()
			if err != nil {
				continue // a title may have stray quotes
			}
			at := c.find(cells)
			switch {
			case at.file >= 0 && at.label >= 0:
				return r, cells, c.check(cells)
			case at.file >= 0:
				withFiles = cells
			case len(filled(cells)) > len(filled(widest)):
				widest = cells
			}
		}
	}
	switch {
	case withFiles != nil:
		return nil, nil, c.check(withFiles)
	case widest != nil:
		return nil, nil, c.check(widest)
	}
	return nil, nil, errors.New("it has no header")
}

func parseJSONLines(text string, c Columns) ([]row, error) {
	var rows []row
	keys := map[string]json.RawMessage{} // of all lines
	number := 0
	for line := range strings.Lines(text) {
		number++
		if isBlank(line) {
			continue
		}
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			return nil, fmt.Errorf("line %d is not one JSON object: %w", number, err)
		}
		maps.Copy(keys, object)
		rows = append(rows, jsonRow(number, object, c))
	}
	if rows == nil {
		return nil, nil
	}
	return rows, c.check(slices.Sorted(maps.Keys(keys)))
}

func jsonRow(line int, object map[string]json.RawMessage, c Columns) row {
	header := slices.Sorted(maps.Keys(object))
	cells := make([]string, len(header))
	for i, key := range header {
		if json.Unmarshal(object[key], &cells[i]) != nil { // null leaves it empty
			cells[i] = string(object[key])
		}
	}
	at := c.find(header)
	r := at.row(line, cells)
	if at.label >= 0 && strings.ContainsRune("[{", rune(object[header[at.label]][0])) {
		r.fault = fmt.Sprintf("a label is one name or number, found %.40s", r.label)
	}
	return r
}
