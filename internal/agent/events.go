package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/providers/azure"
	"github.com/nodekeeper/nodekeeper/swarm"
)

const (
	// eventPoll is what Azure advises: a spot eviction can give under ten seconds.
	eventPoll = time.Second
	// lastCall leaves tasks time to stop before Azure deletes the VM.
	lastCall = time.Minute
)

// Events is Azure's Scheduled Events.
type Events interface {
	Events(ctx context.Context) ([]Event, error)
	Approve(ctx context.Context, id string) error
}

// Event is one of them.
type Event = azure.Event

const (
	terminate = "Terminate"
	preempt   = "Preempt"
)

func isNotice(e Event) bool { return e.Type == terminate || e.Type == preempt }

// eventFacts is all that the answer to one of this VM's events rests on.
type eventFacts struct {
	now       time.Time
	vm        string
	engine    swarm.Membership // zero if the engine or its tasks could not be read
	tasks     int
	canRejoin bool // the agent has read this swarm's record
}

func (f *eventFacts) isWorker() bool { return f.engine.State == swarm.Active && !f.engine.Manager }

const approve action = "approve"

// decideEvent answers one event that names this VM. Like decide, it does no I/O and reads no clock.
func decideEvent(e *Event, f *eventFacts) decision {
	// An approval starts the event for every VM that it names, ready or not.
	namesOthers := slices.ContainsFunc(e.VMs, func(vm string) bool { return !strings.EqualFold(vm, f.vm) })
	mayApprove := !namesOthers && !e.Started
	isRestart := e.Type == "Reboot" || e.Type == "Redeploy"
	switch {
	case e.Type == terminate:
		return decideTermination(e, f, mayApprove)
	case e.Type == preempt && f.isWorker() && f.canRejoin:
		return because(leave, "the VM is about to be evicted")
	case isRestart && e.ByUser && mayApprove:
		return because(approve, "a user asked for it")
	default:
		return because(stay, "there is nothing for the agent to do")
	}
}

func decideTermination(e *Event, f *eventFacts, mayApprove bool) decision {
	isDrained := f.tasks == 0 && (f.isWorker() || f.engine.State == swarm.Inactive)
	isNear := !e.NotBefore.IsZero() && e.NotBefore.Sub(f.now) <= lastCall
	switch {
	case isDrained && mayApprove:
		return because(approve, "it runs no task, and is no manager")
	case isDrained:
		return because(stay, "this node is drained, but the event has started, or names other VMs too")
	case f.isWorker() && (e.Started || isNear):
		return because(leave, "its tasks still run a minute before the deletion")
	default:
		return because(wait, "waiting for a manager to drain and demote this node")
	}
}

// watcher is the loop that polls Scheduled Events. It is apart from member, so that a slow secret cannot delay it.
type watcher struct {
	*Agent
	machine *Machine
	shared  *shared
	log     *onceLog
}

func (w *watcher) run(ctx context.Context) {
	ticker := time.NewTicker(eventPoll)
	defer ticker.Stop()
	for {
		w.poll(ctx)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (w *watcher) poll(ctx context.Context) {
	events, err := w.machine.Events.Events(ctx)
	if err != nil {
		w.log.failure(ctx, "cannot read Scheduled Events; retrying", err)
		return
	}
	events = slices.DeleteFunc(events, func(e Event) bool {
		return !slices.ContainsFunc(e.VMs, func(vm string) bool { return strings.EqualFold(vm, w.machine.Name) })
	})
	w.announce(events)
	if len(events) == 0 {
		clear(w.log.said)
	}
	for i := range events {
		w.answer(ctx, &events[i])
	}
}

// announce comes before any leave, or the other loop would join again at once.
func (w *watcher) announce(events []Event) {
	notice := ""
	if at := slices.IndexFunc(events, isNotice); at >= 0 {
		notice = "Azure has scheduled the event " + events[at].Type
	}
	if before := w.shared.notice.Swap(&notice); before == nil || *before != notice {
		select {
		case w.shared.newNotice <- struct{}{}:
		default:
		}
	}
}

func (w *watcher) answer(ctx context.Context, e *Event) {
	f := &eventFacts{vm: w.machine.Name}
	if isNotice(*e) {
		if err := w.observe(ctx, e, f); err != nil {
			w.log.failure(ctx, "cannot read the engine; retrying", err)
		}
	}
	f.now = time.Now()
	d := decideEvent(e, f)
	subject := fmt.Sprintf("event %s (%s)", e.Type, e.ID)
	var err error
	switch d.action {
	case approve:
		w.log.say(ctx, slog.LevelInfo, "approving "+subject, "reason", d.reason)
		err = w.approveEvent(ctx, w.machine, e.ID)
	case leave:
		w.log.say(ctx, slog.LevelWarn, "leaving the swarm for "+subject, "reason", d.reason)
		err = w.leaveSwarm(ctx, false) // without force, in case it has just been promoted
	default:
		w.log.say(ctx, slog.LevelInfo, subject+": "+d.reason)
	}
	if err != nil {
		w.log.failure(ctx, fmt.Sprintf("cannot %s for %s; retrying", d.action, subject), err)
	}
}

func (w *watcher) observe(ctx context.Context, e *Event, f *eventFacts) error {
	engine, err := w.Engine.Membership(ctx)
	if err == nil && e.Type == terminate {
		f.tasks, err = w.Engine.LocalTasks(ctx)
	}
	if err != nil {
		return err
	}
	record := w.shared.record.Load()
	f.engine, f.canRejoin = engine, record != nil && record.Published() && !isOfAnotherSwarm(record, &engine)
	return nil
}
