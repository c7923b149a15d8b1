package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	lockName = "nodekeeper.lock"
	kindLock = "lock"
	lockLife = time.Minute
	// LockUse is for how long a holder may start writes.
	LockUse = 40 * time.Second
	// LockSafe is by when they must have ended, which is before others take the lock as abandoned.
	LockSafe = 55 * time.Second
)

// ErrBusy means that another holds the lock.
var ErrBusy = errors.New("the swarm-wide lock is busy")

// Lock takes the one swarm-wide lock, and gives the function that frees it. The time is the engine's.
func Lock(ctx context.Context, records Records, holder string, now time.Time) (unlock func(context.Context, Records) error, err error) {
	if err := clearAbandonedLock(ctx, records, now); err != nil {
		return nil, err
	}
	id, err := records.CreateRecord(ctx, newRecord(lockName, kindLock, map[string]string{
		labelHolder: holder, labelSince: formatTime(now), labelLife: lockLife.String(),
	}))
	if errors.Is(err, fleet.ErrExists) {
		return nil, ErrBusy
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, records Records) error { return deleteByID(ctx, records, id) }, nil
}

func clearAbandonedLock(ctx context.Context, records Records, now time.Time) error {
	record, found, err := find(ctx, records, lockName)
	if !found {
		return err
	}
	if err := checkFormat(&record, kindLock); err != nil {
		return err
	}
	life, err := time.ParseDuration(record.Labels[labelLife])
	if err != nil {
		return damaged(&record, err)
	}
	if now.Before(record.Updated.Add(life)) {
		return fmt.Errorf("%w: %s holds it", ErrBusy, record.Labels[labelHolder])
	}
	return deleteByID(ctx, records, record.ID)
}

// deleteByID never hits a newer object of the same name.
func deleteByID(ctx context.Context, records Records, id string) error {
	if err := records.DeleteRecord(ctx, id); !errors.Is(err, fleet.ErrNotFound) {
		return err
	}
	return nil
}
