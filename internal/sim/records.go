package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Records lists the config objects whose names start with the prefix.
func (l *Link) Records(ctx context.Context, prefix string) (records []fleet.Record, err error) {
	err = l.call(Call{Context: ctx, Name: "Records", About: prefix}, func(w *World) error {
		for _, record := range w.records {
			if strings.HasPrefix(record.Name, prefix) {
				records = append(records, record)
			}
		}
		return nil
	})
	return records, err
}

// CreateRecord creates a config object, within the limits of an old engine.
func (l *Link) CreateRecord(ctx context.Context, record fleet.Record) (id string, err error) {
	const mostBytes, longestName = 500 * 1024, 64
	err = l.call(Call{Context: ctx, Name: "CreateRecord", Write: true, About: record.Name}, func(w *World) error {
		switch {
		case len(record.Data) == 0 || len(record.Data) >= mostBytes || len(record.Name) > longestName:
			return errors.New("the config's name or data has an illegal size")
		case slices.ContainsFunc(w.records, func(r fleet.Record) bool { return strings.EqualFold(r.Name, record.Name) }):
			return fleet.ErrExists
		}
		id = fmt.Sprintf("config%019x", w.next())
		record.ID, record.Version, record.Updated = id, w.next(), w.engineNow()
		w.records = append(w.records, record)
		w.notify(record.Name)
		return nil
	})
	return id, err
}

// RelabelRecord writes a config object's labels under a version check.
func (l *Link) RelabelRecord(ctx context.Context, record fleet.Record) error {
	return l.onRecord(ctx, "RelabelRecord", record.ID, func(w *World, at int) error {
		stored := &w.records[at]
		if stored.Version != record.Version {
			return fleet.ErrConflict
		}
		stored.Labels, stored.Version, stored.Updated = record.Labels, w.next(), w.engineNow()
		return nil
	})
}

// DeleteRecord deletes a config object.
func (l *Link) DeleteRecord(ctx context.Context, id string) error {
	return l.onRecord(ctx, "DeleteRecord", id, func(w *World, at int) error {
		w.records = slices.Delete(w.records, at, at+1)
		return nil
	})
}

func (l *Link) onRecord(ctx context.Context, name, id string, work func(w *World, at int) error) error {
	return l.call(Call{Context: ctx, Name: name, Write: true, About: id}, func(w *World) error {
		at := slices.IndexFunc(w.records, func(r fleet.Record) bool { return r.ID == id })
		if at < 0 {
			return fleet.ErrNotFound
		}
		w.notify(w.records[at].Name)
		return work(w, at)
	})
}
