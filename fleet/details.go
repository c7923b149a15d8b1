package fleet

import (
	"net/netip"
	"time"
)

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
	// Slots is how many replicas it should have. It is zero unless the service is replicated.
	Slots int
	// RestartsAlways says that a task is meant to be replaced even if it ends with no error.
	RestartsAlways bool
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

// Rotation is a change of the swarm's root CA that is under way. It ends once every node has a new certificate.
type Rotation struct {
	Since   time.Time // it began no later than this
	Awaited []string  // the ids of the nodes that have none yet
}
