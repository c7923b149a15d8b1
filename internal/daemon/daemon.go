// Package daemon connects the service's loop to the outside: the log, the metrics, the routes, the webhook and systemd.
package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// partingTime is how long the webhook's queue and open requests may delay the exit.
const partingTime = 2 * time.Second

// Daemon is one running copy.
type Daemon struct {
	Name, Identity string
	Service        reconcile.Service
	Metrics        *Metrics
	Webhook        *Webhook   // may be nil
	Notified       Note       // may be nil
	Publisher      *Publisher // may be nil
	Backups        *Backups   // may be nil
	Timeline       *Timeline  // may be nil
	Checkup        Checkup
	Log            *slog.Logger

	// Mounts are other copies whose routes this one serves, each below a prefix, and Links lead to them. The demo has both.
	Mounts map[string]*Daemon
	Links  []page.Link
	// SimulatedBackups is shown in place of Backups. The demo has no manager's folder to copy.
	SimulatedBackups *page.Backups

	journal    Journal
	trouble    troubleList
	handOver   handOver
	state      state
	statusLine string
}

// Run serves until the context ends. A copy that another one mounts has no listener.
func (d *Daemon) Run(ctx context.Context, reconciler *reconcile.Reconciler, listener net.Listener) {
	address, stopServing := "", func(context.Context) {}
	if listener != nil {
		address, stopServing = listener.Addr().String(), serve(listener, d.routes())
	}
	// What the last pass did is still to be delivered when the context has ended.
	parting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	var helpers sync.WaitGroup
	if d.Webhook != nil {
		helpers.Go(func() { d.Webhook.Run(parting) })
	}
	lastEvent := make(chan struct{})
	if d.Timeline != nil && !d.Service.DryRun {
		helpers.Go(func() { d.Timeline.run(parting, lastEvent, d.Log) })
	}

	d.pulse()
	tellSystemd(systemd.SdNotifyReady)
	d.Log.Info("started", "name", d.Name, "listen", address, "dry_run", d.Service.DryRun)
	d.Service.OnTurn, d.Service.OnPulse = func(turn reconcile.Turn) { d.observe(ctx, &turn) }, d.pulse
	d.Service.OnDeeds = func(deeds []reconcile.Deed) { d.announce(ctx, deedEvents(deeds)...) }
	awaitPublisher := d.startPublisher(ctx)
	awaitCheckup := d.startCheckup(ctx)
	awaitBackups := d.startBackups(ctx)
	reconciler.Run(ctx, d.Service)
	awaitBackups()
	awaitCheckup()
	awaitPublisher()
	close(lastEvent)

	tellSystemd(systemd.SdNotifyStopping)
	defer time.AfterFunc(partingTime, giveUp).Stop()
	if d.Webhook != nil {
		d.Webhook.Close()
	}
	stopServing(parting)
	helpers.Wait()
	d.Log.Info("stopped")
}

// pulse is called by the loop itself, so a loop that hangs starves the watchdog.
func (d *Daemon) pulse() {
	d.state.pulse()
	tellSystemd(systemd.SdNotifyWatchdog)
}

func (d *Daemon) observe(ctx context.Context, turn *reconcile.Turn) {
	d.takeOver(ctx, turn)
	d.glance(turn)
	events := append(d.journal.Events(turn), d.journal.troubleEvents(turn, &d.trouble)...)
	d.noteOpenConditions(ctx, turn)
	for i := range events {
		d.Log.LogAttrs(ctx, events[i].Level, events[i].Message, events[i].Attrs()...)
	}
	if report := turn.Report; report != nil {
		d.Log.DebugContext(ctx, "pass", "nodes", len(report.Nodes), "took", report.Took)
	}
	d.Metrics.Observe(turn)
	d.Metrics.ObserveTrouble(d.trouble.current())
	d.state.observe(turn)
	if d.Publisher != nil {
		d.Publisher.observe(d.Name, turn)
	}
	if d.Backups != nil {
		d.Backups.observe(turn)
	}
	d.notify(events...)
	if line := statusLine(turn); line != d.statusLine {
		d.statusLine = line
		tellSystemd("STATUS=" + text.ForTerminal(line))
	}
}

// notify gives the webhook and the timeline the events that are meant for them.
func (d *Daemon) notify(events ...Event) {
	kept := slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return !e.Notify && !e.Kept })
	if d.Timeline != nil && len(kept) > 0 {
		d.Timeline.add(kept, d.state.now(), d.Identity)
	}
	sent := slices.DeleteFunc(events, func(e Event) bool { return !e.Notify })
	if d.Webhook != nil && len(sent) > 0 {
		d.Webhook.Send(Message{Name: d.Name, Sender: d.Identity, Time: time.Now().UTC(), DryRun: d.Service.DryRun, Events: sent})
	}
}

func statusLine(turn *reconcile.Turn) string {
	switch {
	case turn.SwarmErr != nil:
		return "waiting: " + turn.SwarmErr.Error()
	case turn.Pause != nil:
		return "paused by " + turn.Pause.By
	case turn.Report != nil && turn.Report.DryRun:
		return fmt.Sprintf("dry run on %d nodes; %d problems", len(turn.Report.Nodes), len(turn.Report.Failures()))
	case turn.Report != nil:
		return fmt.Sprintf("acting on %d nodes; %d problems", len(turn.Report.Nodes), len(turn.Report.Failures()))
	case turn.LeaseErr != nil:
		return "waiting: " + turn.LeaseErr.Error()
	case turn.Lease != nil && turn.Lease.Holder != "":
		return "standing by for " + turn.Lease.Holder
	default:
		return "standing by"
	}
}

func tellSystemd(state string) {
	_, _ = systemd.SdNotify(false, state) // outside systemd there is nobody to tell, and inside it the watchdog notices
}
