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
	historyPrefix = "nodekeeper.history."
	kindHistory   = "history"

	historyKept = 500
	// pageFill is how many removals a page gathers before a new one is begun, to keep `docker config ls` short.
	pageFill = 100
	// pageBytes stays under the 500 KB that older engines allow a config object.
	pageBytes = 400_000
)

// Removal is one entry of the history.
type Removal struct {
	ID       string            `json:"id"`
	Hostname string            `json:"hostname"`
	Role     fleet.Role        `json:"role"`
	Group    string            `json:"group"`
	Instance string            `json:"instance"`
	Class    string            `json:"class"`
	Reason   string            `json:"reason"`
	Time     time.Time         `json:"time"`
	By       string            `json:"by"`
	Labels   map[string]string `json:"labels"`
	Joined   time.Time         `json:"joined,omitzero"`
}

// page is one config object of the history. Its data cannot change, so a page grows by being replaced.
type page struct {
	id       string
	name     string
	Removals []Removal `json:"removals"`
}

func (p *page) latest() time.Time { return p.Removals[len(p.Removals)-1].Time }

// readPages gives the pages, newest first. Those that cannot be read are named in damage, and otherwise left alone.
func readPages(ctx context.Context, records Records) (pages []page, damage, err error) {
	listed, err := records.Records(ctx, historyPrefix)
	for i := range listed {
		read, pageErr := parsePage(&listed[i])
		if damage = errors.Join(damage, pageErr); pageErr == nil {
			pages = append(pages, read)
		}
	}
	// The pages of one big pass differ in their names only by chance, so their entries decide.
	slices.SortFunc(pages, func(a, b page) int { return cmp.Or(b.latest().Compare(a.latest()), cmp.Compare(b.name, a.name)) })
	return pages, damage, err
}

func parsePage(record *fleet.Record) (page, error) {
	read := page{id: record.ID, name: record.Name}
	if err := checkFormat(record, kindHistory); err != nil {
		return read, err
	}
	if err := json.Unmarshal(record.Data, &read); err != nil {
		return read, damaged(record, err)
	}
	if len(read.Removals) == 0 {
		return read, damaged(record, errors.New("it lists no removals"))
	}
	return read, nil
}

// History gives the removals, newest first. Those that can be read come with the error about the others.
func History(ctx context.Context, records Records) ([]Removal, error) {
	pages, damage, err := readPages(ctx, records)
	removals, seen := []Removal{}, map[string]bool{}
	for _, p := range pages {
		for _, removal := range p.Removals {
			// Two writers can both have grown the same page.
			if !seen[removal.ID] {
				seen[removal.ID] = true
				removals = append(removals, removal)
			}
		}
	}
	slices.SortStableFunc(removals, func(a, b Removal) int { return b.Time.Compare(a.Time) })
	return removals, errors.Join(err, damage)
}

// Remember adds one pass's removals to the history, and prunes it. It deletes nothing until the new pages are stored.
func Remember(ctx context.Context, records Records, removals []Removal, now time.Time) error {
	older, damage, err := readPages(ctx, records)
	if err != nil {
		return err
	}
	var obsolete []page
	if len(older) > 0 && len(older[0].Removals)+len(removals) <= pageFill {
		removals = slices.Concat(older[0].Removals, removals)
		obsolete, older = append(obsolete, older[0]), older[1:]
	}
	if err := writePages(ctx, records, removals, now); err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, p := range append([]page{{Removals: removals}}, older...) {
		if len(kept) >= historyKept {
			obsolete = append(obsolete, p)
		}
		for _, removal := range p.Removals {
			kept[removal.ID] = true
		}
	}
	for _, p := range obsolete {
		if err := deleteByID(ctx, records, p.id); err != nil {
			return err
		}
	}
	return damage
}

func writePages(ctx context.Context, records Records, removals []Removal, now time.Time) error {
	data, err := json.Marshal(page{Removals: removals})
	if err != nil {
		return fmt.Errorf("encode the history: %w", err)
	}
	if half := len(removals) / 2; len(data) > pageBytes && half > 0 {
		return errors.Join(writePages(ctx, records, removals[:half], now), writePages(ctx, records, removals[half:], now))
	}
	const suffix = 6
	record := newRecord(historyPrefix+now.UTC().Format("20060102-150405.000-")+strings.ToLower(rand.Text()[:suffix]), kindHistory, nil)
	record.Data = data
	_, err = records.CreateRecord(ctx, record)
	return err
}
