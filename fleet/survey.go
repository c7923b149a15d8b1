package fleet

import (
	"net/netip"
	"time"
)

// Survey is a provider's answers about one part of its cloud, which was read on its own.
type Survey struct {
	// Groups and Others answer "which groups are there?". Others are the machines beside them, in no configured group.
	Groups []Group
	Others []Instance
	// Sought answers "what of these ids?", for machines that are in neither. An id that is left out has no answer.
	Sought map[string]Instance
	// Holders answers "what holds these addresses?", for those that no listed machine has. Likewise.
	Holders map[netip.Addr]Holder

	// OneProject says that the groups are listed with one credential, which nothing else ties to this swarm.
	// What puts one of them in doubt then puts all in doubt.
	OneProject bool
	// Outdated holds the ids of the nodes that bear on this part, and have changed since its reading began.
	Outdated map[string]bool
}

// Machines gives all that were listed, members or not.
func (s *Survey) Machines() (machines []Instance) {
	for i := range s.Groups {
		machines = append(machines, s.Groups[i].Instances...)
	}
	return append(machines, s.Others...)
}

// Sought is a machine that is asked for by its id.
type Sought struct {
	ID    string
	Name  string // what the cloud called it, if that is known
	Group string
	Age   time.Duration // it was created at least this long ago
}

// HolderKind says what has an address. The zero value is "cannot tell".
type HolderKind int

// The kinds of holder.
const (
	HolderUnknown HolderKind = iota
	HeldByMachine            // or by something that may be one, and then has no id
	HeldByOther              // such as a load balancer, or an interface that is attached to nothing
	HeldByNothing
)

// Holder is what has an address.
type Holder struct {
	Kind    HolderKind
	Machine Instance
	Detail  string // what it is, or why the cloud cannot tell
}

// Probe is the outcome of trying one kind of cloud read.
type Probe struct {
	Read string
	Err  error
}
