package main

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// A record is a line of output that is a JSON object.
type record map[string]any

// parseRecords returns the records in a text, and skips its other lines.
func parseRecords(text []byte) []record {
	var records []record
	for line := range bytes.Lines(text) {
		var r record
		if err := json.Unmarshal(line, &r); err == nil && r != nil {
			records = append(records, r)
		}
	}
	return records
}

// A result is what a process printed, and what it cost from start to exit.
type result struct {
	source  string // the command line, for errors
	records []record
	seconds float64
	peakMB  float64 // resident, of its largest process
}

// number returns a number from the last record. A missing key is an error, since a 0 would pass for a measurement.
func (r result) number(key string) (float64, error) {
	if len(r.records) == 0 {
		return 0, fmt.Errorf("%s: expected a line of JSON with %q, found none", r.source, key)
	}
	last := r.records[len(r.records)-1]
	x, ok := last[key].(float64)
	if !ok {
		return 0, fmt.Errorf("%s: expected a number for %q, found %v", r.source, key, last)
	}
	return x, nil
}

// where returns the result with only the last record that gives key this value, which is a string or a float64.
func (r result) where(key string, value any) (result, error) {
	for i := len(r.records) - 1; i >= 0; i-- {
		if r.records[i][key] == value {
			r.records = r.records[i : i+1]
			return r, nil
		}
	}
	return result{}, fmt.Errorf("%s: expected a line whose %q is %v, found %v", r.source, key, value, r.records)
}
