package identity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// JoinTime is how long a new machine may take to bring a node of its own.
	JoinTime = 10 * time.Minute
	// heartbeatLag is how long the swarm may take to see that a node has died.
	heartbeatLag = time.Minute
	// shortestBoot is the least time from the creation of a machine to the first heartbeat from it.
	shortestBoot = 10 * time.Second
)

// weigh checks a provider's finding against the other nodes. It can put a match in doubt, or move a node from a machine that is gone
// to one that exists. It never makes a machine count as gone.
func (b *Binding) weigh() {
	state := b.Machine.State
	if state == fleet.CannotTell || b.Node.State == fleet.NodeUnknown {
		return
	}
	// A live manager can show Down, and must still be seen out of raft before its machine goes.
	alive := b.Node.State == fleet.NodeReady || b.Node.Raft == fleet.RaftReachable && state == fleet.Terminating
	hasMachine := state != fleet.Gone && b.Kind != Presumed
	doubt := cmp.Or(b.possibleRestoreTarget(), b.possibleGateway())
	if alive && hasMachine {
		doubt = cmp.Or(doubt, b.competingNode(), b.possibleNamesake())
	} else if b.Node.State == fleet.NodeDown && b.Kind == Presumed {
		doubt = cmp.Or(b.joinedBeforeClockStep(), b.contradictingNode())
	}
	switch {
	case doubt != "":
		b.Kind, b.Evidence = Ambiguous, doubt
	case b.Node.State == fleet.NodeReady && !hasMachine:
		moved := b.moveTo(b.machineRestoredTo())
		b.Contradicted = !moved
	case state.Departed() && (!alive || !hasMachine):
		b.moveTo(b.lookalikeWithNoNewerNode())
	}
}

// possibleRestoreTarget doubts a match by name or address while a younger machine that has it too has no node.
func (b *Binding) possibleRestoreTarget() string {
	mayComeBack := b.Machine.State.Exists() || b.Node.State != fleet.NodeDown
	if other := b.lookalikeWithNoNewerNode(); other != nil && b.Kind == Inferred && mayComeBack {
		return fmt.Sprintf("it matches %s, but could also have moved to %s, which has its name or address", b.Machine.Name, other.Name)
	}
	return ""
}

// possibleGateway doubts a match by address alone: a host that connects through a member shows that member's address.
func (b *Binding) possibleGateway() string {
	hasBetterMatch := func(p Peer) bool { return p.Matched && p.Match > fleet.ByAddress && !p.SameName }
	if owner := b.Peer(hasBetterMatch); owner != nil && b.Match == fleet.ByAddress {
		return fmt.Sprintf("only its address ties it to %s, which is node %s's and may be its gateway", b.Machine.Name, owner.ID)
	}
	return ""
}

// competingNode doubts an unadopted node while another has as good a claim to its machine.
// A worker chooses its own hostname, and adopting the wrong one would tie its life to another's machine.
func (b *Binding) competingNode() string {
	other := b.Peer(func(p Peer) bool {
		fitsSeveral := p.Match > fleet.Presumed && p.Machine.ID == ""
		mayBeSameHost := p.SameAddress || !p.DifferentAddress && !p.Adopted
		isOwnEarlierNode := mayBeSameHost && !p.Alive
		return (p.Matched || fitsSeveral) && !isOwnEarlierNode
	})
	if other == nil || b.Match == fleet.ByAdoption {
		return ""
	}
	return fmt.Sprintf("node %s also matches %s, so it is unclear which of them runs on it", other.ID, b.Machine.Name)
}

// possibleNamesake doubts a live node whose name another group gives too, unless it joined as this machine came up.
// Its own machine may have been deleted there seconds ago, and the node would then be adopted to a machine that was never its own.
func (b *Binding) possibleNamesake() string {
	joinedAfter := func(boot time.Time) bool { return b.Node.Joined.Sub(boot).Abs() < JoinTime }
	if !b.MayBeFromAnotherGroup() || joinedAfter(b.Machine.Created) || joinedAfter(b.Machine.Started) {
		return ""
	}
	return fmt.Sprintf("its name fits %s, but another group gives the same names, and it did not join when that machine started; "+
		"the engine label %s would say which machine it is on", b.Machine.Name, fleet.LabelInstance)
}

// joinedBeforeClockStep doubts that a node matches no machine. Its stamp is from the old clock and the machines' times
// are shifted onto the new one, so its own machine may have been ruled out as too young.
func (b *Binding) joinedBeforeClockStep() string {
	if !b.Node.Joined.Before(b.swarm.clock.SteppedFrom) {
		return ""
	}
	return b.presumption() + ", but the engine's clock has jumped forward since it joined, so its own machine may only seem too new for it"
}

// contradictsListing reports whether a live node looks like a group's, and has no machine of its own there.
// Either that listing is short, or another group gives out the same names.
func (b *Binding) contradictsListing() bool {
	liveNamesake := func(p Peer) bool { return p.Matched && p.Alive && p.DifferentAddress }
	return b.Match == fleet.Presumed || b.Match == fleet.ByName && b.Peer(liveNamesake) != nil
}

// contradictingNode doubts the listing on which a presumed node would be called gone. A node that was labelled foreign
// still counts against those that joined before the label's time: they may live in the same place, and have missed
// their own label by being Down. An operator who sets the label to "true" says that there are no such nodes.
func (b *Binding) contradictingNode() string {
	for _, group := range b.Groups {
		for _, at := range b.swarm.liveWithNoMachine[group] {
			other := &b.swarm.Bindings[at]
			label := other.Node.Labels[fleet.LabelForeign]
			labelled, _ := time.Parse(time.RFC3339, label)
			if other.contradictsListing() && (label == "" || b.Node.Joined.Before(labelled)) {
				return fmt.Sprintf("%s, but %s is %s and has no machine of its own there, so the group's listing may be incomplete. "+
					"If that node runs outside the group and this one did not, run `docker node update --label-add %s=true %s`",
					b.presumption(), other.Node.DisplayName(), other.Node.State, fleet.LabelForeign, other.Node.ID)
			}
		}
	}
	return ""
}

// machineRestoredTo finds the machine that a Ready node with no machine runs on, as after its disk was restored.
// A node that was never adopted may be an outsider of the same name, so the machine first gets time to bring its own.
func (b *Binding) machineRestoredTo() *fleet.Instance {
	if len(b.Lookalikes) != 1 {
		return nil
	}
	target := &b.Lookalikes[0]
	age := b.swarm.clock.Now.Sub(target.Created)
	// In the target's first minute, the node may be dead and only still show Ready.
	mayHaveDied := age < heartbeatLag && !b.cameBackSince(target.Created)
	tooSoon := mayHaveDied || !b.Node.Adopted() && age < JoinTime
	runningMember := target.State == fleet.Running && b.swarm.ByID[target.Group] != nil
	taken := b.peerOn(target.ID, func(p Peer) bool { return p.Alive || p.Matched }) != nil
	if tooSoon || !runningMember || taken {
		return nil
	}
	return target
}

// cameBackSince reports whether the node's last change could be its first heartbeat from a machine that was created then.
// Our own writes are no sign of life: labels that were on their way while its machine was replaced, or the phases of an operation.
func (b *Binding) cameBackSince(created time.Time) bool {
	changedAfter := b.Node.Updated.Sub(created)
	labelledMeanwhile := b.Node.LastChangeWasLabels() && changedAfter < fleet.WriteLag
	mayBeOurWrite := labelledMeanwhile || b.Node.Labels[fleet.LabelOp] != ""
	return changedAfter >= shortestBoot && !mayBeOurWrite
}

// lookalikeWithNoNewerNode finds a live machine that the node may yet boot on: clocks drift, and disks are restored.
// Failing that, it takes one whose newer node may be from another set, or on another machine that it also fits.
func (b *Binding) lookalikeWithNoNewerNode() *fleet.Instance {
	newer := func(p Peer) bool { return p.Matched && p.Newer }
	certainlyNewer := func(p Peer) bool {
		fitsAnotherMachine := p.Kind == Inferred && len(p.Lookalikes) > 0
		return newer(p) && len(p.Groups) <= 1 && !fitsAnotherMachine
	}
	return cmp.Or(b.lookalikeWithout(newer), b.lookalikeWithout(certainlyNewer))
}

// lookalikeWithout finds a lookalike that has no such node. Of several, one that is off keeps the node longest.
func (b *Binding) lookalikeWithout(occupant func(Peer) bool) (found *fleet.Instance) {
	for i := range b.Lookalikes {
		other := &b.Lookalikes[i]
		if better := found == nil || other.State != fleet.Running; better && b.peerOn(other.ID, occupant) == nil {
			found = other
		}
	}
	return found
}

// moveTo treats the node as that machine's, if there is one. It still counts in the groups that it may have come from.
func (b *Binding) moveTo(machine *fleet.Instance) bool {
	if machine == nil {
		return false
	}
	if group := b.swarm.ByID[machine.Group]; group != nil {
		others := slices.DeleteFunc(slices.Clone(b.Groups), func(id string) bool { return id == group.ID })
		b.Group, b.Groups = group, append([]string{group.ID}, others...)
	} else if b.Kind == Presumed { // nothing ever tied it to a group, and a machine outside the groups is not nodekeeper's
		b.Kind, b.Evidence = Ambiguous, fmt.Sprintf("it could be on %s, which has its name or address and is in no configured group", machine.Name)
		return true
	}
	b.Kind, b.Machine = Moved, *machine
	b.Evidence = fmt.Sprintf("its own machine seems gone, but %s has its name or address and is %s", machine.Name, machine.State)
	return true
}
