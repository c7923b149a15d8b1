package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// pageFill is how many entries a page gathers before a new one is begun, to keep `docker config ls` short.
	pageFill = 100
	// pageBytes stays under the 500 KB that older engines allow a config object.
	pageBytes = 400_000
)

// entry is one item of a paged list.
type entry interface {
	key() string // the same for two copies of it
	when() time.Time
}

// pagedList is a bounded list that is kept in several config objects.
type pagedList[Entry entry] struct {
	kind  string
	field string // of a page's JSON
	kept  int    // it holds at least this many of the newest entries
}

// page is one config object of a list. Its data cannot change, so a page grows by being replaced.
type page[Entry entry] struct {
	id, name string
	entries  []Entry
}

func (p page[Entry]) latest() time.Time { return slices.MaxFunc(p.entries, byTime).when() }

func byTime[Entry entry](a, b Entry) int { return a.when().Compare(b.when()) }

func (l pagedList[Entry]) prefix() string { return "nodekeeper." + l.kind + "." }

// pages gives the pages, newest first. Those that cannot be read are named in damage, and otherwise left alone.
func (l pagedList[Entry]) pages(ctx context.Context, records Records) (pages []page[Entry], damage, err error) {
	listed, err := records.Records(ctx, l.prefix())
	for i := range listed {
		entries, pageErr := l.parse(&listed[i])
		if damage = errors.Join(damage, pageErr); pageErr == nil {
			pages = append(pages, page[Entry]{listed[i].ID, listed[i].Name, entries})
		}
	}
	// The pages of one big pass differ in their names only by chance, so their entries decide.
	slices.SortFunc(pages, func(a, b page[Entry]) int { return cmp.Or(b.latest().Compare(a.latest()), cmp.Compare(b.name, a.name)) })
	return pages, damage, err
}

func (l pagedList[Entry]) parse(record *fleet.Record) (entries []Entry, err error) {
	if err := checkFormat(record, l.kind); err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if err = json.Unmarshal(record.Data, &fields); err == nil && fields[l.field] != nil {
		err = json.Unmarshal(fields[l.field], &entries)
	}
	if err == nil && len(entries) == 0 {
		err = errors.New("it lists no " + l.field)
	}
	if err != nil {
		return nil, damaged(record, err)
	}
	return entries, nil
}

// read gives each entry once, in no order. Those that can be read come with the error about the others.
func (l pagedList[Entry]) read(ctx context.Context, records Records) ([]Entry, error) {
	pages, damage, err := l.pages(ctx, records)
	entries, seen := []Entry{}, map[string]bool{}
	for _, p := range pages {
		for _, e := range p.entries {
			// Two writers can both have grown the same page.
			if key := e.key(); !seen[key] {
				seen[key], entries = true, append(entries, e)
			}
		}
	}
	return entries, errors.Join(err, damage)
}

// add stores entries, and prunes the list. It deletes nothing until the new pages are stored.
func (l pagedList[Entry]) add(ctx context.Context, records Records, entries []Entry, now time.Time) (damage, err error) {
	older, damage, err := l.pages(ctx, records)
	if err != nil {
		return nil, err
	}
	var obsolete []page[Entry]
	if len(older) > 0 && len(older[0].entries)+len(entries) <= pageFill {
		entries = slices.Concat(older[0].entries, entries)
		obsolete, older = append(obsolete, older[0]), older[1:]
	}
	if _, err := l.write(ctx, records, entries, now); err != nil {
		return nil, err
	}
	kept := map[string]bool{}
	for _, p := range append([]page[Entry]{{entries: entries}}, older...) {
		addsNothing := !slices.ContainsFunc(p.entries, func(e Entry) bool { return !kept[e.key()] })
		if p.id != "" && (len(kept) >= l.kept || addsNothing) {
			obsolete = append(obsolete, p)
		}
		for _, e := range p.entries {
			kept[e.key()] = true
		}
	}
	for _, p := range obsolete {
		if deleteByID(ctx, records, p.id) != nil {
			break // the entries are stored, and the next addition prunes again
		}
	}
	return damage, nil
}

// write stores entries in as many new pages as they need, and gives those pages' ids.
func (l pagedList[Entry]) write(ctx context.Context, records Records, entries []Entry, now time.Time) (ids []string, err error) {
	data, err := json.Marshal(map[string][]Entry{l.field: entries})
	if err != nil {
		return nil, fmt.Errorf("encode the %s: %w", l.kind, err)
	}
	if half := len(entries) / 2; len(data) > pageBytes && half > 0 {
		first, firstErr := l.write(ctx, records, entries[:half], now)
		second, secondErr := l.write(ctx, records, entries[half:], now)
		return append(first, second...), errors.Join(firstErr, secondErr)
	}
	const suffix = 6
	record := newRecord(l.prefix()+now.UTC().Format("20060102-150405.000-")+strings.ToLower(rand.Text()[:suffix]), l.kind, nil)
	record.Data = data
	id, err := records.CreateRecord(ctx, record)
	if err != nil {
		return nil, err
	}
	return []string{id}, nil
}
