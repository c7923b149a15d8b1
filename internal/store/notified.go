package store

import (
	"context"
	"strings"
)

const (
	kindNotified = "notified"
	kindFaults   = "faults"
	labelOpen    = "nodekeeper.open"
)

// Notified is one owner's note of the conditions whose start was sent to the webhook, and whose end was not.
// The next lease holder goes on from it.
type Notified struct {
	Records Records
	Owner   string
}

// Read gives the note, which is empty if there is none.
func (n Notified) Read(ctx context.Context) (string, error) {
	return readNote(ctx, n.Records, kindNotified, n.Owner)
}

// Write replaces the note. An empty one is deleted.
func (n Notified) Write(ctx context.Context, note string) error {
	return writeNote(ctx, n.Records, kindNotified, n.Owner, note)
}

// Faults is one owner's note of what its lease holder is failing to do, which no command could find out for itself.
type Faults struct {
	Records Records
	Owner   string
}

// Read gives the note, which is empty if there is none.
func (f Faults) Read(ctx context.Context) (string, error) {
	return readNote(ctx, f.Records, kindFaults, f.Owner)
}

// Write replaces the note. An empty one is deleted.
func (f Faults) Write(ctx context.Context, note string) error {
	return writeNote(ctx, f.Records, kindFaults, f.Owner, note)
}

func noteName(kind, owner string) string {
	return "nodekeeper." + kind + "." + strings.TrimPrefix(leaseName(owner), leasePrefix)
}

func readNote(ctx context.Context, records Records, kind, owner string) (string, error) {
	record, found, err := find(ctx, records, noteName(kind, owner))
	if !found {
		return "", err
	}
	return record.Labels[labelOpen], checkFormat(&record, kind)
}

func writeNote(ctx context.Context, records Records, kind, owner, note string) error {
	record, found, err := find(ctx, records, noteName(kind, owner))
	if found {
		err = checkFormat(&record, kind)
	}
	switch labels := map[string]string{labelOpen: note}; {
	case err != nil, !found && note == "":
	case !found:
		_, err = records.CreateRecord(ctx, newRecord(noteName(kind, owner), kind, labels))
	case note == "":
		err = deleteByID(ctx, records, record.ID)
	default:
		err = records.RelabelRecord(ctx, relabelled(record, labels))
	}
	return err
}
