package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

// row is a line of cells, with sentences under it. A sentence in a column of its own would not fit.
type row struct {
	cells  []string
	colour pretty.Color // of the last cell
	notes  []string
}

// table prints aligned rows. If they are too wide, the columns named in elastic are narrowed, the widest first.
func (p *Printer) table(header []string, rows []row, elastic ...int) {
	rows = slices.Insert(rows, 0, row{cells: header})
	widths := make([]int, len(header))
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = cmp.Or(text.ForTerminal(cell), "-")
			widths[i] = max(widths[i], pretty.StringWidth(r.cells[i]))
		}
	}
	total := len(gap) * (len(widths) - 1)
	for _, w := range widths {
		total += w
	}
	for ; total > width && len(elastic) > 0; total-- {
		widths[slices.MaxFunc(elastic, func(a, b int) int { return cmp.Compare(widths[a], widths[b]) })]--
	}
	for _, r := range rows {
		last := len(r.cells) - 1
		var line strings.Builder
		for i, cell := range r.cells[:last] {
			line.WriteString(pretty.Pad(shorten(cell, widths[i]), widths[i], ' ') + gap)
		}
		fmt.Fprintln(p.out, line.String()+p.paint(r.colour, shorten(r.cells[last], widths[last])))
		for _, note := range r.notes {
			p.wrapped(indent, indent, note)
		}
	}
}

// shorten cuts from the middle, since names in a group differ at their ends.
func shorten(cell string, columns int) string {
	if pretty.StringWidth(cell) <= columns {
		return cell
	}
	runes := []rune(cell)
	for keep := min(columns-1, len(runes)); keep > 0; keep-- {
		if short := string(runes[:keep/2]) + "~" + string(runes[len(runes)-(keep+1)/2:]); pretty.StringWidth(short) <= columns {
			return short
		}
	}
	return "~"
}

// fields prints names and values, leaving out the empty ones.
func (p *Printer) fields(pairs ...[2]string) {
	const nameWidth = 14
	for _, pair := range pairs {
		if pair[1] != "" {
			p.wrapped(gap+pretty.Pad(pair[0], nameWidth, ' '), strings.Repeat(" ", len(gap)+nameWidth), pair[1])
		}
	}
}
