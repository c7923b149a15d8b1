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
	// pipeWidth is the width of output that goes to no terminal.
	pipeWidth = 100
	indent    = "    "
	gap       = "  "
)

// Printer writes to one stream.
type Printer struct {
	out     io.Writer
	colour  bool
	width   int
	said    []string // the errors that have been printed
	rewrite *strings.Replacer
}

// NewPrinter fits a terminal's width. It uses colour only on a terminal, and never with NO_COLOR.
func NewPrinter(out io.Writer) *Printer {
	p := &Printer{out: out, width: pipeWidth, colour: IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	if columns, _, err := term.GetSize(descriptorOf(out)); err == nil && columns > 0 {
		p.width = columns
	}
	return p
}

// IsTerminal reports whether the stream is one, or is a wrapper around one.
func IsTerminal(stream any) bool { return term.IsTerminal(descriptorOf(stream)) }

// descriptorOf gives -1 for a stream that is no file.
func descriptorOf(stream any) int {
	switch stream := stream.(type) {
	case interface{ Unwrap() io.Writer }:
		return descriptorOf(stream.Unwrap())
	case *os.File:
		return int(stream.Fd())
	default:
		return -1
	}
}

// Error prints one message of a failure. Off a terminal it stays one line, for grep and for logs.
func (p *Printer) Error(message string) {
	const lead = "nodekeeper: "
	if IsTerminal(p.out) {
		p.wrapped(lead, indent, message)
	} else {
		fmt.Fprintln(p.out, lead+text.ForTerminal(message))
	}
}

// OmitErrors says that these errors were printed above. Text that quotes one then only points to it.
func (p *Printer) OmitErrors(messages []string) { p.said = messages }

// Rewrite has every later paragraph go through the replacer.
func (p *Printer) Rewrite(replacer *strings.Replacer) { p.rewrite = replacer }

// JSON prints one document.
func (p *Printer) JSON(document any) error {
	encoder := json.NewEncoder(JSONWriter{p.out})
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// JSONWriter passes JSON on with nothing in it that a terminal would obey. Each write must be a whole document.
type JSONWriter struct{ Out io.Writer }

func (w JSONWriter) Write(document []byte) (int, error) {
	if _, err := w.Out.Write(text.JSONForTerminal(document)); err != nil {
		return 0, err
	}
	return len(document), nil
}

// Say prints a paragraph, wrapped to the width.
func (p *Printer) Say(format string, args ...any) { p.wrapped("", "", fmt.Sprintf(format, args...)) }

// Heading prints a paragraph that stands out, after an empty line.
func (p *Printer) Heading(format string, args ...any) {
	p.blank()
	for _, line := range wrap(fmt.Sprintf(format, args...), p.width, p.width) {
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
		if i > 0 && pretty.StringWidth(line+" "+word+continues) > p.width {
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
	for _, message := range p.said {
		paragraph = strings.ReplaceAll(paragraph, message, "see the error above")
	}
	if p.rewrite != nil {
		paragraph = p.rewrite.Replace(paragraph)
	}
	for _, line := range wrap(paragraph, p.width-pretty.StringWidthWithoutEscSequences(lead), p.width-len(hang)) {
		fmt.Fprintln(p.out, strings.TrimRight(lead+line, " "))
		lead = hang
	}
}

// unbreakable is a word, or a command in backticks, with the spaces before it.
var unbreakable = regexp.MustCompile("( *)((?:`[^`]*`|[^ ])+)")

// wrap breaks no word or command, so that either can be copied. One that is too long gets a line to itself.
func wrap(paragraph string, firstColumns, columns int) []string {
	lines, room := []string{""}, firstColumns
	for _, match := range unbreakable.FindAllStringSubmatch(text.ForTerminal(paragraph), -1) {
		space, word, line := match[1], match[2], &lines[len(lines)-1]
		if *line != "" && pretty.StringWidth(*line+space+word) > room {
			lines, room = append(lines, word), columns
		} else {
			*line += space + word
		}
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
