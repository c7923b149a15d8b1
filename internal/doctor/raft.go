package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/text"
	"github.com/nodekeeper/nodekeeper/policy"
)

// raftPort is where managers listen, unless they were told otherwise.
const raftPort = 2377

// troubledManagers gives the cause for each manager on which the swarm and raft disagree.
func troubledManagers(s *Snapshot) []Finding {
	members := len(s.raftMembers())
	var findings []Finding
	for _, v := range s.nodesWhere(func(v *policy.Verdict) bool { return v.Node.Role == fleet.Manager && !inMaintenance(v) }) {
		var finding Finding
		switch {
		case !v.Node.InRaft():
			finding = s.outOfRaft(v)
		case hasDeadRaftAddress(v, members):
			finding = s.deadRaftAddress(v, members)
		case v.Node.Raft == fleet.RaftUnreachable:
			finding = s.unreachable(v)
		case isDown(v):
			finding = s.downButVoting(v)
		case members == 1 && raftAddressDiffers(v):
			finding = s.doubtfulRaftAddress(v)
		}
		if finding.Detail != "" {
			finding.Subject = v.Node.DisplayName()
			findings = append(findings, finding)
		}
	}
	return findings
}

// outOfRaft is for a node that has the role and no vote. A promotion that nodekeeper made is the check promotion's to report.
func (s *Snapshot) outOfRaft(v *policy.Verdict) Finding {
	hasAlert := slices.ContainsFunc(s.Plan.Alerts, func(alert policy.Alert) bool { return alert.NodeID == v.Node.ID })
	if hasAlert || isDead(v) || s.Now.Sub(s.changedAt(v)) < policy.PromotionTime {
		return Finding{}
	}
	return Finding{
		Severity: Error,
		Detail: fmt.Sprintf("It has the manager role and is not in raft, so its promotion has failed, or `swarm init --force-new-cluster` left it out."+
			" It takes no task, and Swarm refuses to demote it. Check that its engine runs, and open TCP port %d from the managers to it: it then joins raft by itself.", raftPort),
		Fix: s.lookInto(v.Node),
	}
}

func (s *Snapshot) unreachable(v *policy.Verdict) Finding {
	switch machine := &v.Finding.Machine; {
	case isDead(v): // the check quorum offers its removal
		return Finding{}
	case v.Finding.OnMachine() && machine.State.Departed():
		return Finding{
			Severity: Warning,
			Detail: fmt.Sprintf("It is Unreachable because its machine %s is %s, and it counts against the quorum until it is demoted."+
				" nodekeeper demotes and removes it only once the swarm shows it Down.", machine.Name, machine.State),
			Fix: s.lookInto(v.Node),
		}
	case v.Node.State == fleet.NodeReady:
		return Finding{
			Severity: Warning,
			Detail: fmt.Sprintf("It is Ready, so its engine runs, but the leader cannot reach it at %s."+
				" Check that the firewalls let each manager reach that TCP port, and that the address is its own.", raftEndpoint(v.Node)),
			Fix: s.showAddresses(v.Node),
		}
	case machine.State == fleet.Running:
		return Finding{
			Severity: Warning,
			Detail:   fmt.Sprintf("It is Unreachable, and its machine runs. Check that its engine runs and is not locked, and that the other managers can reach %s.", raftEndpoint(v.Node)),
			Fix:      s.lookInto(v.Node),
		}
	default:
		return Finding{}
	}
}

func (s *Snapshot) downButVoting(v *policy.Verdict) Finding {
	if s.Now.Sub(s.changedAt(v)) < NotReadyTime {
		return Finding{}
	}
	return Finding{
		Severity: Warning,
		Detail: "It has been Down for " + text.RoughDuration(s.Now.Sub(s.changedAt(v))) + " and is Reachable, so it votes, but takes no task, and is never removed." +
			" Read its engine's log. A restart of Docker there may end this; first check that the quorum can spare it.",
		Fix: s.lookInto(v.Node),
	}
}

// raftAddressDiffers reports whether a live manager is seen at one address, and listed in raft under another that its machine is not known to have.
func raftAddressDiffers(v *policy.Verdict) bool {
	node := v.Node
	if node.State != fleet.NodeReady || !node.RaftAddr.IsGlobalUnicast() {
		return false
	}
	machine := &v.Finding.Machine
	machineHasIt := machine.State != fleet.Gone && slices.Contains(machine.Addresses, node.RaftAddr)
	return node.Address() != node.RaftAddr && !machineHasIt
}

// hasDeadRaftAddress needs more than a difference, since a manager may advertise a public address or one of a VPN.
// The address must be from its group's own subnets, where the cloud knows each machine's addresses.
// And nothing may show that it works: a manager that is Reachable beside others is reached there.
func hasDeadRaftAddress(v *policy.Verdict, members int) bool {
	if !raftAddressDiffers(v) || members > 1 && isReachable(v) {
		return false
	}
	if v.Group == nil || !v.Group.InSubnets(v.Node.RaftAddr) {
		return false
	}
	machine := &v.Finding.Machine
	return machine.State == fleet.Gone || slices.Contains(machine.Addresses, v.Node.Address())
}

// DeadRaftAddresses gives the addresses that managers advertise and are proved not to have.
func DeadRaftAddresses(plan *policy.Plan) (dead []netip.Addr) {
	members := (&Snapshot{Plan: *plan}).raftMembers()
	for _, v := range members {
		if hasDeadRaftAddress(v, len(members)) {
			dead = append(dead, v.Node.RaftAddr)
		}
	}
	return dead
}

func (s *Snapshot) deadRaftAddress(v *policy.Verdict, members int) Finding {
	detail := fmt.Sprintf("It runs at %s, but raft lists it at %s, which is not its machine's, as after a restore or a change of address."+
		" Nodes are sent there, so nodekeeper does not write that address to the join record.", v.Node.Address(), raftEndpoint(v.Node))
	if members > 1 {
		detail += " Demote it, make it leave the swarm, and join and promote it again. That stops its tasks."
	} else {
		detail += fmt.Sprintf(" Give the machine %s again, as a second address. Promote no node until then: that can cost the swarm its leader.", v.Node.RaftAddr)
	}
	return Finding{Severity: Error, Detail: detail, Fix: s.showAddresses(v.Node)}
}

func (s *Snapshot) doubtfulRaftAddress(v *policy.Verdict) Finding {
	return Finding{
		Severity: Warning,
		Detail: fmt.Sprintf("It is seen at %s, but raft lists it at %s, where new nodes are sent."+
			" Check that the second is its own too: a restore on another machine keeps the old one.", v.Node.Address(), raftEndpoint(v.Node)),
		Fix: s.showAddresses(v.Node),
	}
}

func raftEndpoint(node *fleet.Node) string {
	port := cmp.Or(node.RaftPort, raftPort)
	if !node.RaftAddr.IsValid() {
		return fmt.Sprint("port ", port)
	}
	return netip.AddrPortFrom(node.RaftAddr, port).String()
}

func (s *Snapshot) showAddresses(node *fleet.Node) string {
	return s.docker("node", "inspect", "-f", "{{.Status.Addr}} {{.ManagerStatus.Addr}}", node.ID)
}
