package text

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	term  = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+)\s*(\pL*)\s*`)
	units = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// ParseDuration reads 90s, 1h30m, 1d or "5 min". It guesses nothing: a number needs a unit, unless it is zero.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.Join(strings.Fields(text), " ")
	if rest == "0" {
		return 0, nil
	}
	if strings.HasPrefix(rest, "-") {
		return 0, fmt.Errorf("%q is negative", text)
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		parts := term.FindStringSubmatch(rest)
		if parts == nil {
			return 0, fmt.Errorf("%q is not a duration; write one like 30s, 5m, 2h or 1d", text)
		}
		number, name := parts[1], parts[2]
		rest = rest[len(parts[0]):]
		unit, known := units[strings.ToLower(name)]
		switch {
		case name == "" && rest != "":
			return 0, fmt.Errorf("%q is not a duration; write one like 30s, 5m, 1.5h or 1d", text)
		case name == "":
			return 0, fmt.Errorf("%q has no unit; write %ss, %sm or %sh", text, number, number, number)
		case name == "M":
			return 0, fmt.Errorf("%q could be minutes or months; write %sm, or a number of days", text, number)
		case !known:
			return 0, fmt.Errorf("%q has the unknown unit %q; use s, m, h, d or w", text, name)
		}
		count, _ := strconv.ParseFloat(number, 64) // the pattern leaves only overflow, which the limit catches
		total += count * float64(unit)
	}
	const longest = 100 * 365 * day
	if total > float64(longest) {
		return 0, fmt.Errorf("%q is over a hundred years", text)
	}
	return time.Duration(math.Round(total)), nil
}

// Duration prints a duration exactly, without the zero parts that time.Duration adds.
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// RoughDuration prints a duration to the precision that a person wants.
func RoughDuration(d time.Duration) string {
	switch d = max(d, 0); {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 10*time.Minute:
		return Duration(d.Round(time.Minute))
	default:
		return Duration(d.Round(time.Second))
	}
}
