package fleet

import "time"

// Record is a config object in the swarm's raft store. Its name is unique, and only its labels can change.
type Record struct {
	ID      string
	Name    string
	Version uint64
	Labels  map[string]string
	Data    []byte
	Updated time.Time
}

// Pause is an operator's order to stop writing.
type Pause struct {
	By    string    `json:"by"`
	Since time.Time `json:"since"`
	Until time.Time `json:"until,omitzero"` // zero: until it is resumed

	Reason string `json:"reason,omitempty"`
}

// Lease says which copy of the service acts for one owner.
type Lease struct {
	Name    string    `json:"name"`
	Holder  string    `json:"holder"` // empty once it was given up
	Since   time.Time `json:"since"`
	Renewed time.Time `json:"renewed"`
	Expires time.Time `json:"expires"`
}

// Promotion is the record of a worker that nodekeeper has made a manager, kept until raft calls it Reachable.
type Promotion struct {
	Node     string    `json:"node"`
	Hostname string    `json:"hostname"`
	Started  time.Time `json:"started"`
}
