package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/reconcile"
)

const (
	noteTimeout = 2 * time.Second
	// mostHandedOver bounds the note, which lives in raft.
	mostHandedOver = 500
)

// Note is a text that the copies share.
type Note interface {
	Read(ctx context.Context) (string, error)
	Write(ctx context.Context, note string) error
}

// handOver lets the next lease holder end the conditions that this one has started, even if this one crashes.
type handOver struct {
	taken  bool // the last holder's note has been read since this copy got the lease
	stored string
}

// takeOver adds the last holder's open conditions to this copy's. Those that are over get their end from the next report.
func (d *Daemon) takeOver(ctx context.Context, turn *reconcile.Turn) {
	if !turn.Leader {
		d.handOver = handOver{}
	}
	acts := turn.Leader && turn.Report != nil
	if !acts || d.handOver.taken || d.Notified == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	note, err := d.Notified.Read(ctx)
	if err != nil {
		d.Log.DebugContext(ctx, "cannot read the open alerts of the last lease holder; retrying", "reason", err)
		return
	}
	d.handOver = handOver{taken: true, stored: note}
	var ends map[string]Event
	_ = json.Unmarshal([]byte(note), &ends) // an empty or damaged note has nothing to end, and is replaced
	// What this copy does too is ended by its next success. Anything else is ended by the next report.
	for kind, trouble := range d.sideTroubles() {
		if _, open := ends[kind]; open {
			d.trouble.noteSideEvent(new(trouble.after(errInherited)))
			delete(ends, kind)
		}
	}
	d.journal.inherit(ends)
}

var errInherited = errors.New("the last lease holder reported that")

// sideTroubles gives, by kind, the errors that this copy can announce from beside the loop.
func (d *Daemon) sideTroubles() map[string]condition {
	troubles := map[string]condition{}
	if d.Backups != nil {
		troubles["backup"] = backupTrouble()
	}
	if d.Publisher != nil {
		troubles["join-record"] = d.Publisher.trouble()
	}
	return troubles
}

func (d *Daemon) noteOpenConditions(ctx context.Context, turn *reconcile.Turn) {
	if !d.handOver.taken || turn.Report == nil {
		return
	}
	ends, note := d.journal.unsentEnds(), ""
	for kind := range d.trouble.openSideFaults() {
		ends[kind] = d.sideTroubles()[kind].end
	}
	for _, key := range slices.Sorted(maps.Keys(ends))[min(len(ends), mostHandedOver):] {
		delete(ends, key)
	}
	if encoded, err := json.Marshal(ends); err == nil && len(ends) > 0 {
		note = string(encoded)
	}
	if note == d.handOver.stored {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	if err := d.Notified.Write(ctx, note); err != nil {
		d.Log.DebugContext(ctx, "cannot store the open alerts for the next lease holder; retrying", "reason", err)
		return
	}
	d.handOver.stored = note
}

// unsentEnds gives, by key, the end of each lasting condition of the swarm that the webhook was told of.
func (j *Journal) unsentEnds() map[string]Event {
	ends := map[string]Event{}
	for _, conditions := range []map[string]condition{j.swarm, j.trouble} {
		for key, open := range conditions {
			if open.end.Notify {
				ends[key] = open.end
			}
		}
	}
	return ends
}

func (j *Journal) inherit(ends map[string]Event) {
	if j.swarm == nil {
		j.swarm = map[string]condition{}
	}
	if j.trouble == nil {
		j.trouble = map[string]condition{}
	}
	for key, end := range ends {
		end.Notify = true
		if strings.HasPrefix(key, troublePrefix) {
			j.trouble[key] = condition{end: end}
		} else {
			j.swarm[key] = condition{end: end}
		}
	}
}
