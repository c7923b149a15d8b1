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

// From the checks of each write. In each, what was read was all that could be read.
var (
	nameTakenInFlight = newExemption("name taken in flight", "Azure addresses a VM by name, and another took it while the request was on its way")
	changedAfterRead  = newExemption("changed after the read", "no write can be made on condition that another replica still runs, that a disk stays where it is, or that a node stays Down")
	noticeWithdrawn   = newExemption("notice withdrawn", "the cloud took a notice back while its slow answer was on its way")
	deathUnnoticed    = newExemption("death unnoticed", "the node's host has gone or joined afresh, and the swarm still shows it Ready or Reachable")
	indistinguishable = newExemption("indistinguishable", "two of its name, address and time agree with another machine, whose own node was not up")
	clockStepUnseen   = newExemption("clock step unseen", "only a process that was running at the time can see the engine's clock jump")
)

// From "every dead node goes". Each leaves a node in the swarm, since a live one would look the same.
var (
	noProof    = newExemption("no proof", "it was never adopted, and nothing can show that its address is free")
	mayBeOnIt  = newExemption("may be on a live machine", "one has its name or address, and is older than it or has no certain node at its own address")
	mayBeWrong = newExemption("may be the wrong account", "a live node of its group seems gone too, or no member of the group has a certain node")
	claimLoose = newExemption("member unaccounted for", "it is only claimed, and an older member has no certain node")
)
