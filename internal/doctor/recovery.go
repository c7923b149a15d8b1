package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Manager is a manager that the engine remembers, and what the cloud says of the machine at its address.
type Manager struct {
	fleet.KnownManager
	Machine  fleet.Instance // only its State is set unless a machine has that address
	Evidence string         // why the cloud cannot tell, if it cannot
}

func (m *Manager) describe() string {
	switch {
	case m.Local:
		return m.Addr.String() + " is this manager"
	case m.Machine.State == fleet.CannotTell:
		return m.Addr.String() + " is not known (" + cmp.Or(m.Evidence, "no machine of a configured group is known to have that address") + ")"
	case m.Machine.Name == "":
		return m.Addr.String() + " is " + m.Machine.State.String()
	default:
		return m.Addr.String() + " (" + m.Machine.Name + ") is " + m.Machine.State.String()
	}
}

// lostQuorum is the only finding for a swarm with no leader, which answers no other question.
func lostQuorum(s *Snapshot) Finding {
	finding := Finding{Check: "quorum", Severity: Error, Subject: "managers", Fix: s.docker("info"), HasEvent: true}
	finding.Detail = "The swarm has no leader, so nothing else can be checked. Running containers go on, but none is replaced."
	var states []string
	gone, address, localLeaves := 0, "ADDRESS", false
	for i := range s.Managers {
		m := &s.Managers[i]
		if states = append(states, m.describe()); m.Local && m.Addr.IsGlobalUnicast() {
			address = m.Addr.String()
		}
		if m.Local {
			localLeaves = m.Machine.HasNotice() && m.Machine.State != fleet.Gone
		} else if m.Machine.Dying() { // one that a hook holds still runs, and votes
			gone++
		}
	}
	needed := len(s.Managers)/2 + 1
	if len(states) > 0 {
		finding.Detail += fmt.Sprintf(" It needs %d of its %d managers: %s.", needed, len(s.Managers), strings.Join(states, "; "))
	}
	const risk = " That drops every other manager from raft, and loses any change that this one had not received." +
		" Run it on one manager only: on two, or while the others still have a leader, it splits the swarm." +
		// Whether autolock is on cannot be read without a quorum, so the warning is always there.
		" Do not run it if the swarm uses autolock: it then always fails, and leaves the engine outside the swarm until Docker is restarted and unlocked." +
		" First stop nodekeeper-agent on this machine, if it runs, and back up /var/lib/docker/swarm." +
		" Afterwards start the agent again, remove the old managers and promote new ones."
	recovery := s.docker("swarm", "init", "--force-new-cluster", "--advertise-addr", address)
	switch beyondRepair := gone > 0 && len(s.Managers)-gone < needed; {
	case beyondRepair && localLeaves:
		finding.Detail += " Too few are left for a quorum, and this manager's own machine is going. Back up /var/lib/docker/swarm now, and run doctor on a manager that stays."
	case beyondRepair && s.Backups != nil:
		finding.Detail += " Too few are left for a quorum. The fix first checks that no other manager has a leader or is recovering, and saves this one's data."
		finding.Fix = s.OwnCommand("recover")
	case beyondRepair:
		// A manager that was cut off has not heard of those that replaced the dead ones, so only a person can tell.
		finding.Detail += " Too few of these are left for a quorum, but newer managers may have a leader. Run `docker node ls` on the other machines that could be managers." +
			" Only if it fails on all, run `" + recovery + "`." + risk
	default:
		finding.Detail += " An election ends within a minute. If this lasts, start the missing managers or their engines, and check port 2377 between them; that loses nothing." +
			" Only if most are gone for good, run `" + recovery + "`." + risk
	}
	return finding
}
