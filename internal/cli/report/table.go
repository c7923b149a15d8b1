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
// No cell is cut: after one that overflows its column, the row goes on below. If that is not enough, each row becomes a paragraph.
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
	for ; total > p.width && len(elastic) > 0; total-- {
		const narrowest = 16 // below that, ordinary names would overflow
		widest := slices.MaxFunc(elastic, func(a, b int) int { return cmp.Compare(widths[a], widths[b]) })
		if widths[widest] <= narrowest {
			break
		}
		widths[widest]--
	}
	for i, r := range rows {
		if total <= p.width {
			p.alignedRow(r, widths)
		} else if i > 0 {
			p.wrapped("", gap, strings.Join(r.cells, gap))
		}
		for _, note := range r.notes {
			p.wrapped(indent, indent, note)
		}
	}
}

func (p *Printer) alignedRow(r row, widths []int) {
	line, start := "", 0
	for i, cell := range r.cells {
		at := start
		if start+pretty.StringWidth(cell) > p.width {
			at = max(p.width-pretty.StringWidth(cell), 0)
		}
		if line != "" && pretty.StringWidth(line+gap) > at {
			fmt.Fprintln(p.out, line)
			line = ""
		}
		if i == len(r.cells)-1 {
			cell = p.paint(r.colour, cell)
		}
		line, start = pretty.Pad(line, at, ' ')+cell, start+widths[i]+len(gap)
	}
	fmt.Fprintln(p.out, line)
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
