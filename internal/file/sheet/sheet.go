// Package sheet writes tables that are safe to open in a spreadsheet.
package sheet

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
)

// WriteCSV writes rows. It changes each cell that a spreadsheet would run as a formula to begin with an apostrophe.
func WriteCSV(w io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			if isFormula(cell) {
				row[i] = "'" + cell
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func isFormula(cell string) bool {
	if strings.IndexAny(cell, "=+-@\t\r") != 0 {
		return false
	}
	_, err := strconv.ParseFloat(cell, 64) // a number such as -1 is none
	return err != nil
}
