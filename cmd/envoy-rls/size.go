package main

import (
	"regexp"
	"strconv"
	"strings"
)

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

// sizeForm matches 512, 64k, 4MiB and 1 GB. Nine digits cannot overflow with any unit.
var sizeForm = regexp.MustCompile(`(?i)^(?P<number>\d{1,9}) ?(?:(?P<unit>[kmg])i?)?b?$`)

// parseSize returns bytes, or 0 for what is no size. K, M and G are powers of two, however they are spelled.
func parseSize(text string) int64 {
	match := sizeForm.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	digits := match[sizeForm.SubexpIndex("number")]
	unit := match[sizeForm.SubexpIndex("unit")]
	number, _ := strconv.ParseInt(digits, 10, 64) // The pattern lets only digits through.
	switch strings.ToLower(unit) {
	case "k":
		return number * kibibyte
	case "m":
		return number * mebibyte
	case "g":
		return number * gibibyte
	default:
		return number
	}
}
