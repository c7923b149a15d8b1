package daemon

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/daemon/page"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
)

// lastingTime is how long a trouble must last to be announced.
const lastingTime = time.Minute

// unreadInputs stands for a check in the list, and has the findings that say which checks could not run.
const unreadInputs = "unread"

// troubleList is the one list of what needs a person. The page, the metric, the timeline and the webhook are all fed from it.
// A check that has not run keeps its last findings, so a failed reading ends no trouble. The zero value is ready to use.
type troubleList struct {
	mu       sync.Mutex
	findings map[string][]doctor.Finding // by check; one that has not run yet has no entry
	partial  map[string]bool             // by check: it lacked the machines of some group
	seen     map[subject]sighting
	// interruption stands in for the list while this copy cannot make one: it stands by, or cannot read the swarm.
	interruption []doctor.Finding
	interrupted  *time.Time // since when; nil while the list is shown
	// sideFaults are the open errors of what runs beside the loop, by their type.
	sideFaults map[string]Event
}

// subject is one thing that one check has found fault with.
type subject struct{ check, name string }

type sighting struct{ first, last time.Time }

// take replaces the findings of the checks that have run.
func (l *troubleList) take(result *doctor.Result, now time.Time, complete bool) {
	fresh := map[string][]doctor.Finding{}
	for _, check := range slices.Concat(result.Checked, result.Skipped, result.Off) {
		fresh[check] = nil
	}
	if complete {
		fresh[unreadInputs] = nil
	}
	for _, finding := range result.Trouble() {
		if !slices.Contains(result.Checked, finding.Check) {
			finding.Check = unreadInputs
		}
		fresh[finding.Check] = append(fresh[finding.Check], finding)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.findings == nil {
		l.findings, l.partial = map[string][]doctor.Finding{}, map[string]bool{}
	}
	for check, findings := range fresh {
		l.findings[check] = findings
		l.partial[check] = slices.Contains(result.Partial, check)
	}
	seen := map[subject]sighting{}
	for check, findings := range l.findings {
		_, ran := fresh[check]
		for _, finding := range findings {
			for _, name := range finding.Subjects {
				known := l.seen[subject{check, name}]
				if ran {
					known = sighting{first: cmp.Or(known.first, now), last: now}
				}
				seen[subject{check, name}] = known
			}
		}
	}
	l.seen = seen
}

// interrupt shows these findings in place of the list, until resume.
func (l *troubleList) interrupt(findings []doctor.Finding, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	sameChecks := slices.EqualFunc(findings, l.interruption, func(a, b doctor.Finding) bool { return a.Check == b.Check })
	if !sameChecks || l.interrupted == nil {
		l.interrupted = &now
	}
	l.interruption = findings
}

func (l *troubleList) resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.interruption, l.interrupted = nil, nil
}

// forget empties the list, since another copy keeps it now.
func (l *troubleList) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.findings, l.seen, l.sideFaults = nil, nil, nil
}

// current gives the list, the worst first.
func (l *troubleList) current() []page.Trouble {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := []page.Trouble{}
	if l.interrupted != nil {
		for _, finding := range l.interruption {
			list = append(list, page.Trouble{Finding: finding, Since: *l.interrupted})
		}
		return list
	}
	for _, check := range slices.Sorted(maps.Keys(l.findings)) {
		for _, finding := range l.findings[check] {
			list = append(list, page.Trouble{Finding: finding, Since: l.since(&finding)})
		}
	}
	slices.SortStableFunc(list, func(a, b page.Trouble) int { return doctor.WorstFirst(a.Finding, b.Finding) })
	return list
}

func (l *troubleList) since(finding *doctor.Finding) (since time.Time) {
	for _, name := range finding.Subjects {
		if first := l.seen[subject{finding.Check, name}].first; since.IsZero() || first.Before(since) {
			since = first
		}
	}
	return since
}

// noteSideEvent follows the errors that are announced from beside the loop, such as join-record-error.
// It reports false for the start of one that is open, and for the end of one that is not.
func (l *troubleList) noteSideEvent(event *Event) (isNews bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kind, ends := strings.CutSuffix(event.Type, "-error-ended"); ends {
		_, wasOpen := l.sideFaults[kind]
		delete(l.sideFaults, kind)
		return wasOpen
	}
	if kind, starts := strings.CutSuffix(event.Type, "-error-started"); starts {
		_, wasOpen := l.sideFaults[kind]
		if l.sideFaults == nil {
			l.sideFaults = map[string]Event{}
		}
		l.sideFaults[kind] = *event
		return !wasOpen
	}
	return true
}

func (l *troubleList) openSideFaults() map[string]Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.sideFaults)
}

func (l *troubleList) sideFindings() (findings []doctor.Finding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(l.sideFaults)) {
		event := l.sideFaults[kind]
		findings = append(findings, fault(kind, event.Message+": "+event.Reason, hasOwnEvent))
	}
	return findings
}
