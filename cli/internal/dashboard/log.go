package dashboard

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// These bound the end of a trial's log.
const (
	maxLogBytes = 64 << 10
	maxLogLines = 200
)

// A logEnd is the end of what a command printed.
type logEnd struct {
	File    string `json:"file"`
	Text    string `json:"text"`
	Cut     bool   `json:"cut"` // whether the file has more before it
	Problem string `json:"problem,omitempty"`
}

func trialName(number int) string { return fmt.Sprintf("trial-%04d", number) }

// readLog returns the end of a trial's log in a search's folder, or nil if it has none.
func readLog(dir string, trial int) *logEnd {
	name := filepath.Join("logs", trialName(trial)+".log")
	end := &logEnd{File: filepath.Join(dir, name)}
	text, cut, err := readEnd(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		end.Problem = err.Error()
		return end
	}

	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	if cut && len(lines) > 1 {
		lines = lines[1:] // which begins in its middle
	}
	end.Cut = cut || len(lines) > maxLogLines
	lines = lines[max(len(lines)-maxLogLines, 0):]
	for i, line := range lines {
		lines[i] = plainLine(line)
	}
	end.Text = strings.Join(lines, "\n")
	return end
}

// readEnd returns up to the last maxLogBytes of a regular file. It follows no link out of dir.
func readEnd(dir, name string) (text string, cut bool, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = root.Close() }() // it is only read
	info, err := root.Stat(name)
	if err != nil {
		return "", false, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would wait
		return "", false, fmt.Errorf("%s is not a regular file", name)
	}
	f, err := root.Open(name)
	if err != nil {
		return "", false, err
	}
	defer f.Close()
	start := max(info.Size()-maxLogBytes, 0)
	content, err := io.ReadAll(io.NewSectionReader(f, start, maxLogBytes))
	return string(content), start > 0, err
}

// plainLine returns a line much as a terminal would leave it: of a progress bar, only its last state.
func plainLine(line string) string {
	line = strings.TrimRight(ansi.Strip(strings.ToValidUTF8(line, "\ufffd")), "\r")
	line = line[strings.LastIndexByte(line, '\r')+1:]
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, line)
}
