package text

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// ForTerminal spells out what a terminal would obey or hide: control characters, line breaks and changes of direction.
func ForTerminal(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, hidden) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if hidden(r) {
			quoted := strconv.QuoteRuneToASCII(r)
			safe.WriteString(quoted[1 : len(quoted)-1])
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// JSONForTerminal writes the same characters in a JSON document as escapes, which leaves its values as they are.
func JSONForTerminal(document []byte) []byte {
	if !slices.ContainsFunc(document, func(b byte) bool { return b > '~' }) {
		return document
	}
	safe := make([]byte, 0, len(document))
	for _, r := range string(document) {
		// The encoder has escaped ASCII's other controls, so those that are left are the document's own layout.
		if r <= '~' || !hidden(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}

func hidden(r rune) bool { return !unicode.IsPrint(r) }

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// ShellCommand joins words into a line that a POSIX shell splits into the same words.
func ShellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
