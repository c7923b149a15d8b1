package soak

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

// exemption is a case in which a check does not apply. Each is counted when it alone spares a failure,
// so that one which hides too much shows in the output.
type exemption struct{ name, reason string }

var exemptionCounts = map[exemption]int{}

func newExemption(name, reason string) exemption {
	e := exemption{name, reason}
	exemptionCounts[e] = 0
	return e
}

// when counts the exemption if it applies.
func (e exemption) when(applies bool) bool {
	if applies {
		exemptionCounts[e]++
	}
	return applies
}

func printExemptions(out io.Writer) {
	fmt.Fprintln(out, "exemptions applied:")
	byCount := func(a, b exemption) int { return exemptionCounts[b] - exemptionCounts[a] }
	for _, e := range slices.SortedFunc(maps.Keys(exemptionCounts), byCount) {
		fmt.Fprintf(out, "%8d  %s: %s\n", exemptionCounts[e], e.name, e.reason)
	}
}

// From "every dead node goes". Each leaves a node in the swarm, and removes none.
var (
	notAMember          = newExemption("not a member", "its host was never in a configured group")
	borrowedName        = newExemption("borrowed name", "another host has used its hostname, or it has renamed itself")
	sharedPrefix        = newExemption("shared prefix", "a VM of another set has had the same hostname")
	groupMayBeMistyped  = newExemption("group may be mistyped", "a live node from a missing group shows that it may not be deleted")
	successorUnproven   = newExemption("successor unproven", "NAT, a restored disk, a detachment or a rename hides that the newer node is on the same machine")
	passesForNamesake   = newExemption("passes for a namesake", "a live machine bears its name, and it is kept as that machine's failed node")
	cascadeHeld         = newExemption("cascade held", "a missing set keeps its successor from being matched")
	adoptedAsAnother    = newExemption("adopted as another machine", "its labels name a machine that it was not on at the end")
	nameProvesNothing   = newExemption("name proves nothing", "it was never adopted, and a Flexible set's hostnames need a claim and an address")
	groupUnreadable     = newExemption("group unreadable", "it was never adopted, and a deleted group that is still configured might hold it")
	listingContradicted = newExemption("listing contradicted", "it was never adopted, and a live node with no machine puts the listing in doubt")
	mayBeReplaced       = newExemption("may be replaced", "replaced nodes are kept, and its machine was replaced or has no known cause")
	subnetIsShared      = newExemption("subnet is shared", "it was never adopted, and could be an instance of the subnet's owner")
	memberUnmatched     = newExemption("member unmatched", "it is only claimed, and a member that no node matches could be its machine")
	labelledForeign     = newExemption("labelled foreign", "it once stayed Ready for ten minutes with no machine")
)

// From the checks of promotions and waves.
var (
	passesForAMember     = newExemption("passes for a member", "it connects through a member that has no live node, so it has that machine's address and nothing tells them apart")
	deadVoterStays       = newExemption("dead voter stays", "a member of raft that may not be removed comes before any promotion")
	replicaLostMeanwhile = newExemption("replica lost meanwhile", "the other replica went after the swarm was read")
)

// From the checks of each write.
var (
	recordsAnswer       = newExemption("records the cloud's answer", "the machine was written to before the pause or the label, and only the outcome is noted")
	impostorUnopposed   = newExemption("impostor unopposed", "two hosts under one name are told apart only while the true one is up")
	noticeWithdrawn     = newExemption("notice withdrawn", "the cloud took a notice back while a slow listing was on its way; a drain is undone, and to wait would lose the tasks")
	causeOfOldMachine   = newExemption("cause of the old machine", "its disk was restored, and its labels name the machine that was scaled in before")
	rowIsDead           = newExemption("row is dead", "the node's host has gone or joined afresh, and the swarm has not noticed yet")
	nameTakenInFlight   = newExemption("name taken in flight", "Azure addresses a VM by name, and another took it while the request was on its way")
	repairOfNamesake    = newExemption("repair of a namesake", "nothing tells the machine from the node's own: it has the same name and is no younger, or the node poses as it")
	repairOfRestored    = newExemption("repair of a restored disk", "the disk moved to another machine after the cloud was read")
	repairGivenUp       = newExemption("repair given up", "an operator retired the node whose repair had not helped, which is the documented way to go on")
	clockStepUnseen     = newExemption("clock step unseen", "only a process that was running at the time can see the engine's clock jump")
	foreignNotDrained   = newExemption("foreign node not drained", "a worker that matches no machine cannot be drained for that machine's hook")
	crashedBeforeRecord = newExemption("crashed before the record", "a process that dies after a removal cannot record it")
	brakeAcrossSets     = newExemption("brake across sets", "an unadopted node's name fits VMs of two sets, so its set's share cannot be counted")
)
