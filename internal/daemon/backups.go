package daemon

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/backup"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/gate"
	"github.com/nodekeeper/nodekeeper/reconcile"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	// backupGap is the least time between two backups, unless backup.interval is shorter.
	backupGap     = time.Minute
	backupTick    = time.Second
	backupTimeout = 10 * time.Minute
	sweepGap      = 10 * time.Minute
	rewatchDelay  = 5 * time.Second
)

// BackedUpSwarm is the manager that the service backs up.
type BackedUpSwarm interface {
	backup.Manager
	JoinInfo(ctx context.Context) (swarm.JoinInfo, error)
	WatchObjects(ctx context.Context, changed func()) error
	RemoveLeftovers(ctx context.Context) error
}

// Backups takes backups while this copy holds the lease. It runs beside the loop, and a pause does not stop it.
type Backups struct {
	Swarm          BackedUpSwarm
	Interval, Keep time.Duration
	// Vault gives the store and the key, with their writes behind the gate.
	Vault func(*gate.Gate) *backup.Vault
	// OnStoreID is told the store's id at each backup. If it is nil, the store needs none.
	OnStoreID func(id string)

	gate    atomic.Pointer[gate.Gate] // nil unless this copy may write
	changed atomic.Bool               // since the last backup began
	state   atomic.Pointer[backupState]
	// shown outlasts the lease. It is when the quorum is lost that the age of the last backup matters most.
	shown atomic.Pointer[backupState]

	nodes uint64 // a hash of what a backup says of them; only observe uses it
}

// backupState is how the backups stand, as the lease holder knows it.
type backupState struct {
	last  time.Time // of the newest backup; zero if there is none
	tried time.Time
	err   error
}

// observe never blocks.
func (b *Backups) observe(turn *reconcile.Turn) {
	if !turn.Leader || turn.Report == nil || turn.Report.DryRun {
		b.gate.Store(nil)
		return
	}
	// A node's events do not say whether its spec has changed, so the specs are compared. A recovery rests on the reachability too.
	hash := fnv.New64a()
	for i := range turn.Report.Nodes {
		node := turn.Report.Nodes[i].Verdict.Node
		fmt.Fprintln(hash, node.ID, node.Spec, node.Raft)
	}
	if hash.Sum64() != b.nodes {
		b.nodes = hash.Sum64()
		b.changed.Store(true)
	}
	b.gate.Store(turn.Gate)
}

func (b *Backups) watch(ctx context.Context) {
	for ok := true; ok; ok = cloud.Sleep(ctx, rewatchDelay) {
		b.changed.Store(true)                                           // whatever happened with no stream was missed
		_ = b.Swarm.WatchObjects(ctx, func() { b.changed.Store(true) }) // a pass meets the same fault, and reports it
	}
}

// sweep runs on every copy, since the one that crashed during a backup has lost the lease.
func (b *Backups) sweep(ctx context.Context, log *slog.Logger) {
	for ok := true; ok; ok = cloud.Sleep(ctx, sweepGap) {
		if err := b.Swarm.RemoveLeftovers(ctx); err != nil {
			log.DebugContext(ctx, "cannot look for the leftovers of a backup", "reason", err.Error())
		}
	}
}

func (b *Backups) run(ctx context.Context, metrics *Metrics, announce func(Event)) {
	failedLast := false
	for cloud.Sleep(ctx, backupTick) {
		g := b.gate.Load()
		if g == nil {
			b.state.Store(nil) // another copy may take backups meanwhile
			metrics.forgetBackups()
			continue
		}
		next, tried := b.attempt(ctx, b.Vault(g), announce)
		b.shown.Store(&next)
		metrics.ObserveBackups(next.last, next.err != nil)
		if !tried || ctx.Err() != nil {
			continue
		}
		// A single failure wakes nobody, as when a manager is demoted during a backup.
		if next.err != nil && !failedLast {
			announce(Event{Type: "backup-failed", Message: "a backup failed, and is tried again", Reason: next.err.Error(), Level: slog.LevelWarn})
		} else {
			announce(backupTrouble().after(next.err))
		}
		failedLast = next.err != nil
	}
}

func backupTrouble() condition {
	return lasting("backup-error", Event{Message: "backups are failing", Level: slog.LevelError, Notify: true}, "backups work again")
}

// attempt takes a backup if one is due.
func (b *Backups) attempt(ctx context.Context, vault *backup.Vault, announce func(Event)) (next backupState, tried bool) {
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	if b.state.Load() == nil {
		b.state.Store(b.readState(ctx, vault))
	}
	next = *b.state.Load()
	wanted := b.changed.Load() || next.err != nil || time.Since(next.last) >= b.Interval
	if !wanted || time.Since(next.tried) < min(backupGap, b.Interval) {
		return next, false
	}
	b.changed.Store(false)
	next.tried = time.Now()
	idErr := b.tellStoreID(ctx, vault)
	entry, err := vault.Take(ctx, b.Swarm)
	if err == nil {
		next.last = next.tried
		announce(Event{Type: "backup-taken", Message: "took the backup " + entry.Name})
		err = vault.Prune(ctx, entry, b.Keep)
	}
	if errors.Is(err, gate.ErrNoLease) || errors.Is(err, fleet.ErrNoQuorum) || errors.Is(err, fleet.ErrNotManager) {
		b.changed.Store(true) // the loop meets the same fault, and reports it
		b.state.Store(&next)
		return next, false
	}
	if next.err = err; err == nil {
		next.err = idErr
	}
	b.state.Store(&next)
	return next, true
}

// readState finds the last holder's newest backup. If that fails, the backup that then follows at once reports why.
func (b *Backups) readState(ctx context.Context, vault *backup.Vault) *backupState {
	b.changed.Store(true)
	info, err := b.Swarm.JoinInfo(ctx)
	if err != nil {
		return &backupState{}
	}
	entries, _ := backup.List(ctx, vault.Store, info.ClusterID)
	if entries = backup.Regular(entries); len(entries) == 0 || entries[0].Taken.After(time.Now()) {
		return &backupState{}
	}
	return &backupState{last: entries[0].Taken, tried: entries[0].Taken}
}

func (b *Backups) tellStoreID(ctx context.Context, vault *backup.Vault) error {
	if b.OnStoreID == nil {
		return nil
	}
	id, err := backup.EnsureID(ctx, vault.Store)
	if err == nil {
		b.OnStoreID(id)
	}
	return err
}

// forDoctor gives nil until this copy knows of the last backup.
func (b *Backups) forDoctor(autolock bool) *doctor.Backups {
	state := b.state.Load()
	if state == nil {
		return nil
	}
	return &doctor.Backups{Last: state.last, Interval: b.Interval, Autolock: autolock}
}

// standing is for the page.
func (b *Backups) standing() *page.Backups {
	state := b.shown.Load()
	if state == nil {
		return &page.Backups{}
	}
	return &page.Backups{Known: true, Last: state.last, Err: state.err}
}

// startBackups gives a function that waits for their end, which must come before the webhook is closed.
func (d *Daemon) startBackups(ctx context.Context) (wait func()) {
	var running sync.WaitGroup
	if d.Backups != nil && !d.Service.DryRun {
		running.Go(func() { d.Backups.watch(ctx) })
		running.Go(func() { d.Backups.sweep(ctx, d.Log) })
		running.Go(func() { d.Backups.run(ctx, d.Metrics, func(event Event) { d.announce(ctx, event) }) })
	}
	return running.Wait
}
