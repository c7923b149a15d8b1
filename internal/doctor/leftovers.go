package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/policy"
)

// listingGap is more than passes between reading the nodes and the tasks. A younger task may be on a node that joined in between.
const listingGap = 5 * time.Minute

// strayTasks finds the tasks that still count, on nodes that the swarm no longer lists. Old engines left them behind at a removal.
func strayTasks(s *Snapshot) []Finding {
	nodes, serviceName := s.nodesByID(), map[string]string{}
	for _, service := range s.services() {
		serviceName[service.ID] = service.Name
	}
	var taskIDs, owners []string
	for i := range s.Workload.Tasks {
		task := &s.Workload.Tasks[i]
		nodeIsUnlisted := task.NodeID != "" && nodes[task.NodeID] == nil
		if nodeIsUnlisted && !task.State.Finished() && s.Now.Sub(task.Changed) > listingGap {
			taskIDs, owners = append(taskIDs, task.ID), append(owners, cmp.Or(serviceName[task.ServiceID], task.ServiceID, "plain containers"))
		}
	}
	if len(taskIDs) == 0 {
		return nil
	}
	owners = slices.Compact(slices.Sorted(slices.Values(owners)))
	return []Finding{{
		Severity: Warning, Subject: fewOf(owners), Subjects: owners,
		Fix: s.docker(append([]string{"inspect", "--type", "task"}, taskIDs[:min(len(taskIDs), mostNamed)]...)...),
		Detail: fmt.Sprintf("Tasks that are unfinished, on nodes that the swarm no longer lists: %d. They keep their addresses, and may be counted as running."+
			" Docker has no command that removes one task.", len(taskIDs)),
	}}
}

// heldVolumes finds the cluster volumes that are published on a node which cannot let go of them.
func heldVolumes(s *Snapshot) []Finding {
	nodes := s.nodesByID()
	var findings []Finding
	for _, volume := range s.Volumes {
		holders := where(volume.NodeIDs, func(id string) bool { return nodes[id] == nil || isDown(nodes[id]) })
		if len(holders) == 0 {
			continue
		}
		advice := " Only that node's own engine can release it, and removing the node does not."
		if slices.ContainsFunc(holders, func(id string) bool { return mayReturn(nodes[id]) }) {
			advice += " Bring the node back if you can."
		} else {
			advice += " The node cannot come back, so detach the disk in the cloud, and add it to the swarm as a new volume."
		}
		for i, id := range holders {
			if holder := nodes[id]; holder != nil {
				holders[i] = holder.Node.DisplayName()
			}
		}
		findings = append(findings, Finding{
			Severity: Warning, Subject: volume.Name, Fix: s.docker("volume", "ls", "--cluster"),
			Detail: "This cluster volume is still published on a Down or removed node, so a task elsewhere may not get it: " + fewOf(holders) + "." + advice,
		})
	}
	return findings
}

func mayReturn(v *policy.Verdict) bool {
	return v != nil && !isDead(v) && !v.Finding.Machine.State.Departed()
}
