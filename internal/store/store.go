// Package store keeps the lease, the lock, the pause and the history in the swarm's config objects.
package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	labelKind   = "nodekeeper.kind"
	labelFormat = "nodekeeper.format"
	labelHolder = "nodekeeper.holder"
	labelSince  = "nodekeeper.since"
	labelLife   = "nodekeeper.life"

	format = 1
)

// placeholder is the data of an object that lives in its labels. The engine refuses an empty one.
const placeholder = "This object belongs to nodekeeper. See its labels.\n"

// ErrUnreadable marks a config object that is there, but is damaged or has a newer format.
var ErrUnreadable = errors.New("unreadable")

type unreadable struct{ error }

func (unreadable) Is(target error) bool { return target == ErrUnreadable }

// Records is the swarm's raft store.
type Records interface {
	Records(ctx context.Context, prefix string) ([]fleet.Record, error)
	CreateRecord(ctx context.Context, record fleet.Record) (id string, err error)
	RelabelRecord(ctx context.Context, record fleet.Record) error
	DeleteRecord(ctx context.Context, id string) error
}

// find gives the object of that very name.
func find(ctx context.Context, records Records, name string) (record fleet.Record, found bool, err error) {
	listed, err := records.Records(ctx, name)
	if err != nil {
		return record, false, err
	}
	at := slices.IndexFunc(listed, func(r fleet.Record) bool { return r.Name == name })
	if at < 0 {
		return record, false, nil
	}
	return listed[at], true, nil
}

func newRecord(name, kind string, labels map[string]string) fleet.Record {
	all := map[string]string{labelKind: kind, labelFormat: strconv.Itoa(format)}
	maps.Copy(all, labels)
	return fleet.Record{Name: name, Labels: all, Data: []byte(placeholder)}
}

func relabelled(record fleet.Record, labels map[string]string) fleet.Record {
	record.Labels = maps.Clone(record.Labels)
	maps.Copy(record.Labels, labels)
	return record
}

// checkFormat refuses an object that this version cannot vouch for, so that it is never overwritten blindly.
func checkFormat(record *fleet.Record, kind string) error {
	version, err := strconv.Atoi(record.Labels[labelFormat])
	switch {
	case err == nil && version > format:
		return unreadable{fmt.Errorf("config %s has format %d, from a newer nodekeeper; upgrade this one", record.Name, version)}
	case err != nil || version < 1:
		return damaged(record, errors.New("it has no format version"))
	case record.Labels[labelKind] != kind:
		return damaged(record, fmt.Errorf("it is not a %s", kind))
	default:
		return nil
	}
}

func damaged(record *fleet.Record, cause error) error {
	return unreadable{fmt.Errorf("config %s is damaged (%w); look at it, and then delete it with `docker config rm %s`", record.Name, cause, record.ID)}
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// raced reports whether a write failed only because another copy got there first.
func raced(err error) bool {
	return errors.Is(err, fleet.ErrConflict) || errors.Is(err, fleet.ErrExists) || errors.Is(err, fleet.ErrNotFound)
}
