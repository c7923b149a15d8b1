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
func (l *Link) Records(_ context.Context, prefix string) (records []fleet.Record, err error) {
	err = l.call(Call{Name: "Records", About: prefix}, func(w *World) error {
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
func (l *Link) CreateRecord(_ context.Context, record fleet.Record) (id string, err error) {
	const mostBytes, longestName = 500 * 1024, 64
	err = l.call(Call{Name: "CreateRecord", Write: true, About: record.Name}, func(w *World) error {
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
func (l *Link) RelabelRecord(_ context.Context, record fleet.Record) error {
	return l.onRecord("RelabelRecord", record.ID, func(w *World, at int) error {
		stored := &w.records[at]
		if stored.Version != record.Version {
			return fleet.ErrConflict
		}
		stored.Labels, stored.Version, stored.Updated = record.Labels, w.next(), w.engineNow()
		return nil
	})
}

// DeleteRecord deletes a config object.
func (l *Link) DeleteRecord(_ context.Context, id string) error {
	return l.onRecord("DeleteRecord", id, func(w *World, at int) error {
		w.records = slices.Delete(w.records, at, at+1)
		return nil
	})
}

func (l *Link) onRecord(name, id string, work func(w *World, at int) error) error {
	return l.call(Call{Name: name, Write: true, About: id}, func(w *World) error {
		at := slices.IndexFunc(w.records, func(r fleet.Record) bool { return r.ID == id })
		if at < 0 {
			return fleet.ErrNotFound
		}
		w.notify(w.records[at].Name)
		return work(w, at)
	})
}
