package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

// joinTime is how long an instance may run before it should have a node.
const joinTime = 10 * time.Minute

// nodelessMachine is a running or starting member of a group that no node matches.
type nodelessMachine struct {
	*fleet.Instance
	group   *fleet.Group
	removal *store.Removal // of its last node, if it had one
}

func (s *Snapshot) nodelessMachines() (machines []nodelessMachine) {
	matched := map[string]bool{}
	for i := range s.Plan.Verdicts {
		matched[s.Plan.Verdicts[i].Finding.Machine.ID] = true
	}
	for i := range s.Groups {
		for j := range s.Groups[i].Instances {
			m := nodelessMachine{Instance: &s.Groups[i].Instances[j], group: &s.Groups[i]}
			if !m.shouldHaveNode() || matched[m.ID] {
				continue
			}
			if at := slices.IndexFunc(s.History, m.hadNode); at >= 0 {
				m.removal = &s.History[at]
			}
			machines = append(machines, m)
		}
	}
	return machines
}

// shouldHaveNode counts a machine that never finishes starting too, as when its boot script hangs.
func (m nodelessMachine) shouldHaveNode() bool {
	if m.Reserve {
		return false
	}
	return m.State == fleet.Running || m.State == fleet.Starting
}

// hadNode goes by the machine's id where the node was adopted, since a name can be reused.
func (m nodelessMachine) hadNode(removal store.Removal) bool {
	if id := removal.Labels[fleet.LabelInstance]; id != "" {
		return strings.EqualFold(id, m.ID)
	}
	return removal.Instance == m.Name && removal.Group == m.group.Name && m.Created.Before(removal.Time)
}

func machineNames(machines []nodelessMachine) []string {
	return each(machines, func(m nodelessMachine) string { return m.Name })
}

// removedRunning finds the machines whose nodes were removed. Their engines cannot tell, and refuse a join until they leave.
func removedRunning(s *Snapshot) []Finding {
	removed := where(s.nodelessMachines(), func(m nodelessMachine) bool { return m.removal != nil && m.State == fleet.Running })
	if len(removed) == 0 {
		return nil
	}
	// Pasted on a manager by mistake, a bare `swarm leave --force` would destroy it. So the fix acts only on an engine that has a removed node's id.
	isRemoved := []string{"grep", "-qx"}
	for _, m := range removed[:min(len(removed), mostNamed)] {
		isRemoved = append(isRemoved, "-e", m.removal.ID)
	}
	return []Finding{{
		Severity: Warning, Subject: fewOf(machineNames(removed)), Subjects: machineNames(removed),
		Detail: "The machine runs, but its node was removed, and its containers may still run beside their replacements." +
			" Run the fix on that machine: `docker swarm leave --force` stops them, and a join fails without it." +
			" Then join it with the command that `docker swarm join-token worker` prints here, or delete the machine.",
		Fix: "docker info -f '{{.Swarm.NodeID}}' | " + text.ShellCommand(isRemoved...) + " && docker swarm leave --force",
	}}
}

func neverJoined(s *Snapshot) []Finding {
	overdue := where(s.nodelessMachines(), func(m nodelessMachine) bool { return m.removal == nil && s.Now.Sub(m.Started) >= joinTime })
	var findings []Finding
	for _, alike := range groupBy(overdue, func(m nodelessMachine) string { return fmt.Sprint(m.group.ID, m.Provisioned) }) {
		latest := slices.MaxFunc(alike, func(a, b nodelessMachine) int { return a.Started.Compare(b.Started) })
		var cause string
		if !latest.Provisioned {
			cause = " The cloud says that it is still being set up, so its boot script may hang."
		}
		findings = append(findings, Finding{
			Severity: Warning, Subject: fewOf(machineNames(alike)), Subjects: machineNames(alike), Fix: s.docker("swarm", "join-token", "worker"),
			Detail: fmt.Sprintf("It has run in %s for %s with no node.%s Read its boot log, and join it with the command that the fix prints."+
				" If it says that it is already in a swarm, check that `docker node ls` here lacks its node id before you make it leave.", latest.group.Name, text.RoughDuration(s.Now.Sub(latest.Started)), cause),
		})
	}
	return findings
}

// noNotice is only a note, since draining is on by default and a swarm works without it.
func noNotice(s *Snapshot) []Finding {
	howToGetNotice := map[string]string{
		"aws":   "Add a termination lifecycle hook to the group, and name it in aws.lifecycle_hook.",
		"azure": "Turn on the scale set's terminate notification, which is Azure's counterpart of a lifecycle hook.",
	}
	var findings []Finding
	for _, group := range s.Groups {
		wasRead := group.Err == nil && group.Warning == ""                  // the rest are cloudAccess's to report
		canGetNotice := !group.Spot && howToGetNotice[group.Provider] != "" // Azure gives a Spot set no terminate notification
		lacksNotice := canGetNotice && !group.GivesNotice
		if s.Settings.Drain && wasRead && lacksNotice {
			findings = append(findings, Finding{
				Severity: Info, Subject: group.Name,
				Detail: "Draining is on, but a scale-in gives no notice, so tasks stop with their machine. " + howToGetNotice[group.Provider],
			})
		}
	}
	return findings
}
