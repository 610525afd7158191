package remote

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// sizePattern captures a size's number, its unit's prefix if any, and the i that makes the prefix binary.
var sizePattern = regexp.MustCompile(`^([0-9.]+(?:e[0-9]+)?) *(?:([kmgt])(i?))?b?$`)

var errBadSize = errors.New("expected a size such as 500MB or 20GiB")

// ParseSize reads the size of a cache or a shard, such as 1e9, 500MB or 20GiB, in bytes.
func ParseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, errBadSize
	}
	number, err := strconv.ParseFloat(match[1], 64)
	if err != nil {
		return 0, errBadSize
	}

	base := 1000.0
	if match[3] == "i" {
		base = 1024
	}
	exponent := strings.Index(" kmgt", match[2]) // 0 if there is no prefix
	size := number * math.Pow(base, float64(exponent))
	if size < 1 || size >= 1<<62 {
		return 0, errBadSize
	}
	return int64(size), nil
}
