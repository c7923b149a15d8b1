package store

import (
	"context"
	"errors"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// PauseName is the name of the pause's config object.
const PauseName = "nodekeeper.pause"

// PauseDelay is for how long a busy pass may go on after a pause was written.
const PauseDelay = 500 * time.Millisecond

const (
	kindPause   = "pause"
	labelUntil  = "nodekeeper.until"
	labelReason = "nodekeeper.reason"
)

// ReadPause gives the pause that is in force at that time, or nil.
func ReadPause(ctx context.Context, records Records, now time.Time) (*fleet.Pause, error) {
	_, pause, err := findPause(ctx, records)
	if pause != nil && !pause.Until.IsZero() && !now.Before(pause.Until) {
		pause = nil
	}
	return pause, err
}

func findPause(ctx context.Context, records Records) (fleet.Record, *fleet.Pause, error) {
	record, found, err := find(ctx, records, PauseName)
	if !found {
		return record, nil, err
	}
	if err := checkFormat(&record, kindPause); err != nil {
		return record, nil, err
	}
	pause := &fleet.Pause{By: record.Labels[labelHolder], Reason: record.Labels[labelReason]}
	pause.Since, err = time.Parse(time.RFC3339, record.Labels[labelSince])
	if until := record.Labels[labelUntil]; err == nil && until != "" {
		pause.Until, err = time.Parse(time.RFC3339, until)
	}
	if err != nil {
		return record, nil, damaged(&record, err)
	}
	return record, pause, nil
}

// WritePause puts a pause in force, in place of any other.
func WritePause(ctx context.Context, records Records, pause fleet.Pause) error {
	labels := map[string]string{labelHolder: pause.By, labelSince: formatTime(pause.Since), labelUntil: "", labelReason: pause.Reason}
	if !pause.Until.IsZero() {
		labels[labelUntil] = formatTime(pause.Until)
	}
	const attempts = 3
	for attempt := 1; ; attempt++ {
		record, existing, err := findPause(ctx, records)
		switch {
		case err != nil:
			return err
		case existing == nil:
			_, err = records.CreateRecord(ctx, newRecord(PauseName, kindPause, labels))
		default:
			err = records.RelabelRecord(ctx, relabelled(record, labels))
		}
		if !raced(err) || attempt == attempts {
			return err
		}
	}
}

// Resume ends the pause, and reports whether there was one.
func Resume(ctx context.Context, records Records) (bool, error) {
	record, pause, err := findPause(ctx, records)
	if pause == nil {
		return false, err
	}
	if err := records.DeleteRecord(ctx, record.ID); err != nil && !errors.Is(err, fleet.ErrNotFound) {
		return false, err
	}
	return true, nil
}
