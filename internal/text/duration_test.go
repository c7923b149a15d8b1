package text

import (
	"strings"
	"testing"
	"time"
)

var readable = map[string]time.Duration{
	"0": 0, "0s": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1 h 30 min": 90 * time.Minute, " 5 Minutes ": 5 * time.Minute,
	"1.5h": 90 * time.Minute, "1d": day, "2 weeks": 14 * day, "250ms": 250 * time.Millisecond, "5\u00a0min": 5 * time.Minute,
}

func TestParse(t *testing.T) {
	for text, want := range readable {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q is %s, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"30": "no unit", "1h30": "no unit", "5M": "minutes or months", "-1s": "negative", "1y": "unknown unit", "1,5h": "not a duration",
		"": "not a duration", "1:30": "not a duration", "99999999d": "hundred years",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

// What both Parse and Go can read must mean the same to both.
func FuzzParse(f *testing.F) {
	for text := range readable {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if got < 0 || err != nil && got != 0 {
			t.Errorf("%q is %s, %v", text, got, err)
		}
		if want, goErr := time.ParseDuration(text); err == nil && goErr == nil && (got-want).Abs() > time.Millisecond {
			t.Errorf("%q is %s, and to Go %s", text, got, want)
		}
	})
}
