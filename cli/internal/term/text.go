package term

import (
	"os"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"
)

// The styles of the live part. They use only the terminal's own colours, so they suit light and dark themes.
var (
	Good  = coloured(lipgloss.NewStyle().Foreground(lipgloss.Green))
	Busy  = coloured(lipgloss.NewStyle().Foreground(lipgloss.Cyan))
	Bad   = coloured(lipgloss.NewStyle().Foreground(lipgloss.Red))
	Faint = lipgloss.NewStyle().Faint(true)
)

// coloured returns s, without its colour if NO_COLOR is set.
func coloured(s lipgloss.Style) lipgloss.Style {
	if os.Getenv("NO_COLOR") != "" {
		return s.UnsetForeground()
	}
	return s
}

// Plain replaces control characters with spaces, so that a file's name or a label stays on one line,
// and cannot send escape sequences to the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
