package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/constraint"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// formerNode is as much of a removed node as the history keeps.
func formerNode(removal *store.Removal) *fleet.Node {
	return &fleet.Node{ID: removal.ID, Hostname: removal.Hostname, Spec: fleet.Spec{Role: removal.Role, Labels: removal.Labels}}
}

func (s *Snapshot) removalThatFits(c *constraint.Constraint) *store.Removal {
	if at := slices.IndexFunc(s.History, func(removal store.Removal) bool { return c.Fits(formerNode(&removal)) }); at >= 0 {
		return &s.History[at]
	}
	return nil
}

func wasPlaced(task *fleet.Task) bool {
	return task.NodeID != "" && task.State != fleet.TaskNew && task.State != fleet.TaskPending
}

// pastIsKnown reports whether doctor could see a reason to keep a constraint, if there were one.
func (s *Snapshot) pastIsKnown() bool { return s.Unread[History] == nil && s.Unread[Tasks] == nil }

// undoConstraint offers to drop a constraint only if it looks like a slip: it has fitted no node that is known of, and the service has never run.
// A constraint often ties a service to its data. Without it a database starts on another machine, with an empty disk.
func (s *Snapshot) undoConstraint(p *placement, c *constraint.Constraint) (fix, why string) {
	fitsSomeNode := len(s.nodesWhere(func(v *policy.Verdict) bool { return c.Fits(v.Node) })) > 0
	switch removal := s.removalThatFits(c); {
	case removal != nil:
		fix, why = s.OwnCommand("explain", removal.ID), " It fitted "+formerNode(removal).DisplayName()+", which was removed."
	case slices.ContainsFunc(p.tasks, wasPlaced):
		fix, why = s.showTasks(p.Service), " It has run before, so its data may be on one node; give that node what the constraint asks for."
	case fitsSomeNode, s.mayBeStateful(p.Service), !s.pastIsKnown(): // the tasks of a removed node leave no trace
		fix = s.docker("node", "ls")
	default:
		fix = s.update(p.Service, "--constraint-rm", c.Text)
	}
	return cmp.Or(s.rollback(p.Service, p.tasks), fix), why
}

// endContradiction drops whichever of two constraints fits no node that the service has run on, and none that was removed.
func (s *Snapshot) endContradiction(p *placement, first, second string) string {
	if rollback := s.rollback(p.Service, p.tasks); rollback != "" {
		return rollback
	}
	if s.mayBeStateful(p.Service) {
		return s.showTasks(p.Service)
	}
	nodes := s.nodesByID()
	for _, c := range constraint.Parse([]string{second, first}) {
		mayHaveKeptItThere := slices.ContainsFunc(p.tasks, func(task *fleet.Task) bool {
			host := nodes[task.NodeID]
			return wasPlaced(task) && (host == nil || c.Fits(host.Node))
		})
		if s.pastIsKnown() && !mayHaveKeptItThere && s.removalThatFits(&c) == nil {
			return s.update(p.Service, "--constraint-rm", c.Text)
		}
	}
	return s.showTasks(p.Service)
}

func (s *Snapshot) supersededByMachine() map[string][]*fleet.Node {
	nodes := map[string][]*fleet.Node{}
	for _, v := range s.nodesWhere(func(v *policy.Verdict) bool { return v.Class == policy.Superseded }) {
		if id := v.Finding.Machine.ID; id != "" {
			nodes[id] = append(nodes[id], v.Node)
		}
	}
	return nodes
}

// earlierNodes lists the nodes that a node's machine had before, the latest first.
func (s *Snapshot) earlierNodes(v *policy.Verdict, supersededOn map[string][]*fleet.Node) []*fleet.Node {
	machineID := cmp.Or(v.Finding.Machine.ID, v.Node.Labels[fleet.LabelInstance])
	nodes := slices.Clone(supersededOn[machineID])
	for i := range s.History {
		removal := &s.History[i]
		oldID := removal.Labels[fleet.LabelInstance]
		// A name alone may have been reused, unless this very node was there when its namesake was found superseded.
		tookItsPlace := removal.Class == string(policy.Superseded) && removal.Hostname == v.Node.Hostname && v.Node.Joined.Before(removal.Time)
		sameMachine := oldID != "" && strings.EqualFold(oldID, machineID)
		idsAreUnknown := oldID == "" || machineID == ""
		if sameMachine || tookItsPlace && idsAreUnknown {
			nodes = append(nodes, formerNode(removal))
		}
	}
	return nodes
}

// lastNodeLabelledFor gives the id of the lost node that was the last to have the labels which a service asks for, or "".
// An earlier one's machine may have had its data once, and no longer has.
func (s *Snapshot) lastNodeLabelledFor(p *placement) string {
	labels := constraint.Set(where(p.constraints, func(c constraint.Constraint) bool { return c.NodeLabel() != "" }))
	if down := s.nodesWhere(func(v *policy.Verdict) bool { return isDown(v) && labels.Fits(v.Node) }); len(down) > 0 {
		return slices.MaxFunc(down, func(a, b *policy.Verdict) int { return a.Node.Updated.Compare(b.Node.Updated) }).Node.ID
	}
	for i := range s.History {
		if labels.Fits(formerNode(&s.History[i])) {
			return s.History[i].ID
		}
	}
	return ""
}

// restoreLabels offers a machine's new node the labels of its old one, if that lets the service run there again.
func (s *Snapshot) restoreLabels(p *placement, available []*policy.Verdict) (fix, why string) {
	if !slices.ContainsFunc(p.constraints, func(c constraint.Constraint) bool { return c.NodeLabel() != "" }) {
		return "", ""
	}
	supersededOn, lastLabelled := s.supersededByMachine(), s.lastNodeLabelledFor(p)
	for _, v := range slices.DeleteFunc(slices.Clone(available), isLeaving) {
		for _, old := range s.earlierNodes(v, supersededOn) {
			restored, words := *v.Node, []string{"node", "update"}
			for _, c := range p.constraints {
				if key := c.NodeLabel(); old.Labels[key] != "" && restored.Labels[key] == "" {
					restored.Spec = restored.WithLabels(map[string]string{key: old.Labels[key]})
					words = append(words, "--label-add", key+"="+old.Labels[key])
				}
			}
			if !p.constraints.Fits(&restored) || s.mayBeStateful(p.Service) && old.ID != lastLabelled {
				continue
			}
			why = fmt.Sprintf(" %s has joined again without the labels of its old node. A reimage may have wiped the data that they stood for, so check that first;"+
				" the setting labels.inherit carries labels over.", v.Node.DisplayName())
			if s.wouldEvict(&restored) {
				return s.docker("node", "ps", v.Node.ID), why + " Writing them back now could evict one of its tasks."
			}
			return s.docker(append(words, v.Node.ID)...), why
		}
	}
	return "", ""
}
