package fleet

import "net/netip"

// ServiceDetails is what advice about a service depends on, and no verdict does.
type ServiceDetails struct {
	Image      string
	GlobalJob  bool
	NetworkIDs []string
	Ports      []IngressPort
	// HasLocalData says that it mounts a volume or a folder, which a task leaves behind when it moves.
	HasLocalData bool
	// UpdateBatch is how many tasks an update replaces at once. Zero is all of them.
	UpdateBatch uint64
}

// IngressPort is a port that a service publishes on every node.
type IngressPort struct {
	Published, Target uint32
	Protocol          string
}

// KnownManager is a manager that an engine remembers, also while the swarm has no leader.
type KnownManager struct {
	NodeID string
	Addr   netip.Addr
	Local  bool // it is that engine
}
