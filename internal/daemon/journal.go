package daemon

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/steps"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// Event is one line of the log. Its JSON form is that of the webhook.
type Event struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Subject string `json:"subject,omitempty"`
	ID      string `json:"id,omitempty"`
	Group   string `json:"group,omitempty"`
	Class   string `json:"class,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Warning string `json:"warning,omitempty"`
	Check   string `json:"check,omitempty"`
	Fix     string `json:"fix,omitempty"`

	Level  slog.Level `json:"-"`
	Notify bool       `json:"-"` // it also goes to the webhook and the timeline
	Kept   bool       `json:"-"` // it also goes to the timeline
	// At is when it happened, on the engine's clock. Zero is now.
	At time.Time `json:"-"`
}

// condition is something that lasts. Its end is announced unless end.Type is empty.
type condition struct{ start, end Event }

// Journal turns the service's turns into events: one for each thing done, and one each when a lasting condition starts and ends.
// The zero value is ready to use.
type Journal struct {
	service map[string]condition // of this copy
	swarm   map[string]condition // from the last report
	trouble map[string]condition // from the list of trouble
	stalled map[string]condition // what keeps this copy from making that list
}

// Events gives what is new in a turn.
func (j *Journal) Events(turn *reconcile.Turn) []Event {
	events := changes(&j.service, serviceConditions(turn, j.service))
	for i := range events {
		// An end is what let the turn happen, as when the swarm has a leader again, so it comes before the turn's deeds.
		if turn.SwarmErr == nil && strings.HasSuffix(events[i].Type, "-ended") {
			events[i].At = turn.Began
		}
	}
	switch report := turn.Report; {
	case report != nil:
		conditions := reportConditions(report)
		keepHoldsOfUnreadGroups(conditions, j.swarm, report)
		for _, deed := range report.Deeds {
			if event := deedEvent(&deed, report.DryRun); report.DryRun {
				conditions[event.Type+deed.ID] = condition{start: event} // it is due again on every pass
			} else if !deed.Told {
				events = append(events, event)
			}
		}
		events = append(events, changes(&j.swarm, conditions)...)
	case turn.SwarmErr == nil:
		j.swarm = nil // another copy reports on these now
	}
	return events
}

func changes(known *map[string]condition, current map[string]condition) []Event {
	var events []Event
	for _, key := range slices.Sorted(maps.Keys(*known)) {
		if _, lasts := current[key]; !lasts && (*known)[key].end.Type != "" {
			events = append(events, (*known)[key].end)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(current)) {
		if _, said := (*known)[key]; !said {
			events = append(events, current[key].start)
		}
	}
	*known = current
	return events
}

func lasting(kind string, start Event, ended string) condition {
	end := Event{Type: kind + "-ended", Message: ended, Subject: start.Subject, ID: start.ID, Group: start.Group, Rule: start.Rule, Notify: start.Notify}
	start.Type = kind + "-started"
	return condition{start, end}
}

// after gives the start for an error, and otherwise the end.
func (c condition) after(err error) Event {
	if err == nil {
		return c.end
	}
	c.start.Reason = err.Error()
	return c.start
}

func serviceConditions(turn *reconcile.Turn, before map[string]condition) map[string]condition {
	conditions := map[string]condition{}
	if turn.Leader {
		conditions["leader"] = lasting("lead", Event{Message: "this copy holds the lease, and acts"}, "this copy no longer holds the lease")
	}
	addQuorumConditions(conditions, turn.Quorum)
	if turn.SwarmErr != nil {
		conditions["swarm"] = lasting("swarm-error",
			Event{Message: "cannot read the swarm; retrying", Reason: turn.SwarmErr.Error(), Level: slog.LevelError}, "the swarm can be read again")
		for _, unseen := range []string{"pause", "lease"} {
			if known, lasts := before[unseen]; lasts {
				conditions[unseen] = known
			}
		}
		return conditions
	}
	if turn.LeaseErr != nil {
		conditions["lease"] = lasting("lease-error",
			Event{Message: "cannot use the lease; retrying", Reason: turn.LeaseErr.Error(), Level: slog.LevelError}, "the lease can be used again")
	}
	if turn.Pause != nil {
		conditions["pause"] = lasting("pause", Event{Message: "paused by " + turn.Pause.By, Level: slog.LevelWarn}, "the pause is over")
	}
	return conditions
}

func addQuorumConditions(conditions map[string]condition, quorum reconcile.Quorum) {
	if quorum.AtRisk {
		conditions["quorum risk"] = lasting("quorum-risk", Event{
			Message: fmt.Sprintf("the swarm is short of managers: %d of %d are Reachable, and it can lose %d more", quorum.Reachable, quorum.Members, quorum.LossesTolerated()),
			Level:   slog.LevelWarn, Notify: true,
		}, "the swarm has enough managers again")
	}
	if quorum.Lost {
		conditions["quorum lost"] = lasting("quorum-lost", Event{
			Message: "the swarm has had no leader for 30 seconds, as this manager sees it; start the missing managers", Level: slog.LevelError, Notify: true,
		}, "the swarm has a leader again")
	}
}

func reportConditions(report *reconcile.Report) map[string]condition {
	conditions := map[string]condition{}
	warn := func(text string, kept bool) {
		if text != "" {
			conditions["warning "+text] = condition{start: Event{Type: "warning", Message: text, Level: slog.LevelWarn, Kept: kept}}
		}
	}
	for _, group := range report.Groups {
		if warn(group.Warning, false); group.Error != "" {
			conditions["group "+group.ID] = lasting("cloud-error",
				Event{Message: "cannot read " + group.Name + "; its nodes are left alone", Group: group.Name, Reason: group.Error, Level: slog.LevelError, Notify: true},
				group.Name+" can be read again")
		}
	}
	for _, group := range report.Groups {
		if group.ReadingSeconds > 0 {
			message := group.Name + " is slow to read, or is at its request limit; only the nodes that may be its own wait"
			conditions["slow "+group.ID] = lasting("cloud-slow", Event{Message: message, Group: group.Name, Level: slog.LevelWarn}, "the slow read of "+group.Name+" has ended")
		}
	}
	standing := report.Plan().Warnings // these reach the timeline as trouble, and so do those of the groups
	for _, text := range report.Warnings {
		warn(text, !slices.Contains(standing, text))
	}
	for _, alert := range report.Alerts {
		conditions["alert "+string(alert.Kind)+alert.NodeID] = lasting(string(alert.Kind),
			Event{Message: alert.Message, Subject: alert.Subject, ID: alert.NodeID, Level: slog.LevelError, Notify: true},
			fmt.Sprintf("the alert %s for %s is over", alert.Kind, alert.Subject))
	}
	for _, text := range report.Errors {
		conditions["error "+text] = lasting("error", Event{Message: text, Level: slog.LevelError}, "this is over: "+text)
	}
	for i := range report.Nodes {
		addNodeConditions(conditions, &report.Nodes[i])
	}
	return conditions
}

// keepHoldsOfUnreadGroups ends no hold for want of a reading. The nodes of such a group are unknown, and so no rule shows as holding them.
func keepHoldsOfUnreadGroups(conditions, before map[string]condition, report *reconcile.Report) {
	for key, open := range before {
		isUnread := func(g reconcile.GroupReport) bool { return g.Name == open.end.Group && g.Group.Unread() }
		if open.end.Type == "hold-ended" && slices.ContainsFunc(report.Groups, isUnread) {
			conditions[key] = open
		}
	}
}

func addNodeConditions(conditions map[string]condition, n *reconcile.NodeReport) {
	if n.Error == "" && n.Action != policy.Hold {
		return
	}
	name := n.Verdict.Node.DisplayName()
	event := Event{Subject: name, ID: n.ID, Group: n.Group, Class: string(n.Class), Rule: string(n.Rule), Reason: n.Reason, Warning: n.Warning, Level: slog.LevelWarn, Notify: true}
	if n.Error != "" {
		event.Message, event.Reason, event.Level = fmt.Sprintf("the step %s failed for %s; retrying", n.Step, name), n.Error, slog.LevelError
		conditions["step "+n.ID] = lasting("step-error", event, fmt.Sprintf("the step %s no longer fails for %s", n.Step, name))
		return
	}
	if n.Rule == policy.GuardLock || n.Rule == policy.GuardDemotion || n.Rule == policy.GuardStale {
		event.Level, event.Notify = slog.LevelInfo, false // these lift within seconds
	}
	// One event stands for all the nodes of a group that one rule holds. A stalled operation gets its own.
	key := fmt.Sprint("hold ", n.Rule, " ", cmp.Or(n.Verdict.Group, &fleet.Group{}).ID)
	if n.Operation != nil {
		key += n.ID + n.Warning
	}
	if _, noted := conditions[key]; !noted {
		event.Message = fmt.Sprintf("the rule %s holds %s", n.Rule, name)
		conditions[key] = lasting("hold", event, strings.TrimSuffix(fmt.Sprintf("the hold by the rule %s is over in %s", n.Rule, n.Group), " in "))
	}
}

func deedEvents(deeds []reconcile.Deed) []Event {
	events := make([]Event, len(deeds))
	for i := range deeds {
		events[i] = deedEvent(&deeds[i], false)
	}
	return events
}

func deedEvent(deed *reconcile.Deed, dryRun bool) Event {
	step := steps.Of(deed.Step)
	event := Event{
		Type: step.Event, Message: step.Did + " " + deed.Subject, Notify: step.Notify, At: deed.Time,
		Subject: deed.Subject, ID: deed.ID, Group: deed.Group, Class: string(deed.Class), Reason: deed.Reason, Warning: deed.Warning,
	}
	if dryRun {
		event.Message = "dry run: would have " + event.Message
	}
	if deed.Warning != "" {
		event.Level = slog.LevelWarn
	}
	return event
}

// Attrs is the event's fields for a log line.
func (e *Event) Attrs() []slog.Attr {
	var attrs []slog.Attr
	for _, field := range [...][2]string{{"id", e.ID}, {"group", e.Group}, {"class", e.Class}, {"reason", e.Reason}, {"warning", e.Warning}, {"fix", e.Fix}} {
		if field[1] != "" {
			attrs = append(attrs, slog.String(field[0], field[1]))
		}
	}
	return attrs
}
