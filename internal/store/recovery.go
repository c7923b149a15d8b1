package store

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	recoveryName    = "nodekeeper.recovery"
	kindRecovery    = "recovery"
	labelGeneration = "nodekeeper.generation"
	labelRestored   = "nodekeeper.restored"
)

// ReadRecovery gives the record of the swarm's last recovery. It is zero for a swarm that has had none.
func ReadRecovery(ctx context.Context, records Records) (fleet.Recovery, error) {
	record, found, err := find(ctx, records, recoveryName)
	if !found {
		return fleet.Recovery{}, err
	}
	if err := checkFormat(&record, kindRecovery); err != nil {
		return fleet.Recovery{}, err
	}
	generation, generationErr := strconv.Atoi(record.Labels[labelGeneration])
	restored, restoredErr := time.Parse(time.RFC3339, record.Labels[labelRestored])
	heldUntil, heldErr := time.Parse(time.RFC3339, record.Labels[labelUntil])
	if err := errors.Join(generationErr, restoredErr, heldErr); err != nil {
		return fleet.Recovery{}, damaged(&record, err)
	}
	return fleet.Recovery{Generation: generation, Restored: restored, HeldUntil: heldUntil}, nil
}

// WriteRecovery replaces that record.
func WriteRecovery(ctx context.Context, records Records, recovery fleet.Recovery) error {
	labels := map[string]string{
		labelGeneration: strconv.Itoa(recovery.Generation),
		labelRestored:   formatTime(recovery.Restored),
		labelUntil:      formatTime(recovery.HeldUntil),
	}
	record, found, err := find(ctx, records, recoveryName)
	switch {
	case err != nil:
		return err
	case !found:
		_, err = records.CreateRecord(ctx, newRecord(recoveryName, kindRecovery, labels))
		return err
	}
	if err := checkFormat(&record, kindRecovery); err != nil {
		return err
	}
	return records.RelabelRecord(ctx, relabelled(record, labels))
}

// DropOrders deletes the lock and the record of a promotion. In a restored backup they are those of managers that are gone.
func DropOrders(ctx context.Context, records Records) error {
	for _, name := range []string{lockName, PromotionName} {
		record, found, err := find(ctx, records, name)
		if found {
			err = deleteByID(ctx, records, record.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
