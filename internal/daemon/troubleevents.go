package daemon

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/doctor"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

// troublePrefix starts the key of each trouble's condition. The check and the subject follow.
const troublePrefix = "trouble "

// absenceChecks name the nodes that have long not been Ready. A node can pass from one to another, as when the brake comes on.
var absenceChecks = []string{"not-ready", "long-unknown", "unmanaged-down", "held-node", "manager"}

// troubleEvents announces each subject of the list once when it has lasted, and once when it is over.
func (j *Journal) troubleEvents(turn *reconcile.Turn, list *troubleList) []Event {
	events := changes(&j.stalled, list.stalls(j.stalled, turn.Ended))
	switch {
	case turn.Report == nil && turn.SwarmErr == nil:
		j.trouble = nil // another copy reports on these now
	case turn.Report == nil:
	case turn.Leader, turn.Report.DryRun: // a copy that has just given the lease up could not tell the next what it has announced
		events = append(events, changes(&j.trouble, list.conditions(j.trouble))...)
	}
	return mergeAlike(events)
}

// stalls gives this copy's own faults that have kept it from making a pass for some time. No other copy can tell of those.
func (l *troubleList) stalls(announced map[string]condition, now time.Time) map[string]condition {
	l.mu.Lock()
	defer l.mu.Unlock()
	conditions := map[string]condition{}
	for _, finding := range l.interruption {
		_, isOpen := announced[finding.Subject]
		hasLasted := now.Sub(*l.interrupted) >= lastingTime
		if finding.Check == serviceCheck && (isOpen || hasLasted) {
			conditions[finding.Subject] = troubleCondition(&finding, finding.Subject)
		}
	}
	return conditions
}

// backdateAnnounced keeps a node that was announced as long not Ready from starting its wait again.
// An election that comes with a hand-over restarts the node's own time, and the new holder remembers none.
func (j *Journal) backdateAnnounced(verdicts []policy.Verdict, notReadySince map[string]time.Time, now time.Time) {
	for i := range verdicts {
		node := verdicts[i].Node
		since, notReady := notReadySince[node.ID]
		if !notReady || now.Sub(since) >= doctor.NotReadyTime {
			continue
		}
		for _, check := range absenceChecks {
			if _, open := j.trouble[troublePrefix+check+" "+node.DisplayName()]; open && now.Sub(node.Joined) >= doctor.NotReadyTime {
				notReadySince[node.ID] = now.Add(-doctor.NotReadyTime)
			}
		}
	}
}

// conditions gives the troubles that have lasted, and those of the announced ones that are not known to be over.
func (l *troubleList) conditions(announced map[string]condition) map[string]condition {
	l.mu.Lock()
	defer l.mu.Unlock()
	conditions := map[string]condition{}
	for key, open := range announced {
		if l.mayGoOn(open.end.Check, open.end.Subject) {
			conditions[key] = open
		}
	}
	for check, findings := range l.findings {
		for _, finding := range findings {
			for _, name := range finding.Subjects {
				key := troublePrefix + check + " " + name
				_, isOpen := announced[key]
				seen := l.seen[subject{check, name}]
				if isOpen || !finding.HasEvent && seen.last.Sub(seen.first) >= lastingTime {
					conditions[key] = troubleCondition(&finding, name)
				}
			}
		}
	}
	return conditions
}

// mayGoOn reports whether a trouble may last though its check does not name it.
func (l *troubleList) mayGoOn(check, name string) bool {
	if _, hasRun := l.findings[check]; !hasRun || l.partial[check] { // the last lease holder announced it, or its group is unread
		return true
	}
	return slices.Contains(absenceChecks, check) && slices.ContainsFunc(absenceChecks, func(other string) bool {
		_, named := l.seen[subject{other, name}]
		return named
	})
}

func troubleCondition(finding *doctor.Finding, name string) condition {
	start := Event{Type: "trouble-started", Check: finding.Check, Subject: name, Reason: finding.Detail, Fix: finding.Fix, Level: slog.LevelWarn, Notify: true}
	if finding.Severity == doctor.Error {
		start.Level = slog.LevelError
	}
	end := Event{Type: "trouble-ended", Check: finding.Check, Subject: name, Notify: true}
	end.Message = troubleMessage(&end) // a lease holder of an older version sends it as it is
	return condition{start, end}
}

// mergeAlike makes one event of those that differ only in their subject, and words its message.
func mergeAlike(events []Event) (merged []Event) {
	subjects := map[Event][]string{}
	for _, event := range events {
		name := event.Subject
		event.Subject, event.Message = "", ""
		if subjects[event] == nil {
			merged = append(merged, event)
		}
		subjects[event] = append(subjects[event], name)
	}
	for i := range merged {
		event := &merged[i]
		event.Subject = text.FewOf(subjects[*event])
		event.Message = troubleMessage(event)
	}
	return merged
}

func troubleMessage(event *Event) string {
	message := "trouble with " + event.Subject + " (" + event.Check + ")"
	if strings.HasSuffix(event.Type, "-ended") {
		return "the " + message + " is over"
	}
	return message
}
