package store

import (
	"context"
	"strings"
)

const (
	kindNotified = "notified"
	labelOpen    = "nodekeeper.open"
)

func notifiedName(owner string) string {
	return "nodekeeper.notified." + strings.TrimPrefix(leaseName(owner), leasePrefix)
}

// Notified is one owner's note of the conditions whose start was sent to the webhook, and whose end was not.
// The next lease holder goes on from it.
type Notified struct {
	Records Records
	Owner   string
}

// Read gives the note, which is empty if there is none.
func (n Notified) Read(ctx context.Context) (string, error) {
	record, found, err := find(ctx, n.Records, notifiedName(n.Owner))
	if !found {
		return "", err
	}
	return record.Labels[labelOpen], checkFormat(&record, kindNotified)
}

// Write replaces the note. An empty one is deleted.
func (n Notified) Write(ctx context.Context, note string) error {
	record, found, err := find(ctx, n.Records, notifiedName(n.Owner))
	if found {
		err = checkFormat(&record, kindNotified)
	}
	switch labels := map[string]string{labelOpen: note}; {
	case err != nil, !found && note == "":
	case !found:
		_, err = n.Records.CreateRecord(ctx, newRecord(notifiedName(n.Owner), kindNotified, labels))
	case note == "":
		err = deleteByID(ctx, n.Records, record.ID)
	default:
		err = n.Records.RelabelRecord(ctx, relabelled(record, labels))
	}
	return err
}
