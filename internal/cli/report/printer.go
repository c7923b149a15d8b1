// Package report prints results for people. All text goes through package text on its way out.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"time"

	pretty "github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

const (
	width  = 100
	indent = "    "
	gap    = "  "
)

// Printer writes to one stream.
type Printer struct {
	out    io.Writer
	colour bool
}

// NewPrinter uses colour only on a terminal, and never with NO_COLOR.
func NewPrinter(out io.Writer) *Printer {
	return &Printer{out: out, colour: IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether the stream is one, or is a wrapper around one.
func IsTerminal(stream any) bool {
	if wrapper, ok := stream.(interface{ Unwrap() io.Writer }); ok {
		return IsTerminal(wrapper.Unwrap())
	}
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// JSON prints one document.
func (p *Printer) JSON(document any) error {
	encoder := json.NewEncoder(p.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// Say prints a paragraph, wrapped to the width.
func (p *Printer) Say(format string, args ...any) { p.wrapped("", "", fmt.Sprintf(format, args...)) }

// Heading prints a paragraph that stands out, after an empty line.
func (p *Printer) Heading(format string, args ...any) {
	p.blank()
	for _, line := range wrap(fmt.Sprintf(format, args...), width) {
		fmt.Fprintln(p.out, p.paint(pretty.Bold, line))
	}
}

// shellWord is a run of quoted text, escaped characters and anything else but spaces.
var shellWord = regexp.MustCompile(`('[^']*'|\\.|\S)+`)

// Command prints a line to paste. A long one is continued with backslashes, between its words.
func (p *Printer) Command(command string) {
	const continues = ` \`
	line := indent
	for i, word := range shellWord.FindAllString(text.ForTerminal(command), -1) {
		if i > 0 && pretty.StringWidth(line+" "+word+continues) > width {
			fmt.Fprintln(p.out, line+continues)
			line = indent + gap
		} else if i > 0 {
			line += " "
		}
		line += word
	}
	fmt.Fprintln(p.out, line)
}

func (p *Printer) blank() { fmt.Fprintln(p.out) }

// wrapped prints a paragraph whose first line starts with lead, and the others with hang.
func (p *Printer) wrapped(lead, hang, paragraph string) {
	for _, line := range wrap(paragraph, width-pretty.StringWidthWithoutEscSequences(lead)) {
		fmt.Fprintln(p.out, strings.TrimRight(lead+line, " "))
		lead = hang
	}
}

func wrap(paragraph string, columns int) []string {
	lines := strings.Split(pretty.WrapSoft(text.ForTerminal(paragraph), columns), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return lines
}

func (p *Printer) paint(colour pretty.Color, s string) string {
	if !p.colour || colour == pretty.Reset {
		return s
	}
	return pretty.Escape(s, colour.EscapeSeq())
}

// Count is a number with its noun, which takes an s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

func shortID(id string) string {
	const shown = 10
	return id[:min(len(id), shown)]
}
