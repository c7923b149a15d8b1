package fleet

import "time"

// Sizing is what a cloud says about changing a group's size. It is read only for the groups that are to be scaled.
type Sizing struct {
	Maximum int // or SizeUnstated
	// Bar says why nodekeeper must leave the size alone, as when the cloud scales the group too.
	Bar string
	// LaunchFailure is the cloud's words for a launch that failed after the group was last grown.
	LaunchFailure string
}

// Growth is what is remembered of a scaled group from one pass to the next. Its JSON form is stored in the swarm.
type Growth struct {
	GrownAt time.Time `json:"grown_at,omitzero"`
	// Asked is the size that was asked for then. It is zero once the machines have joined, or have failed to.
	Asked int `json:"asked,omitempty"`
	// ShortSince is since when the group has had fewer machines than it should.
	ShortSince time.Time `json:"short_since,omitzero"`

	Failures int       `json:"failures,omitempty"` // in a row
	Failure  string    `json:"failure,omitempty"`  // the last of them
	RetryAt  time.Time `json:"retry_at,omitzero"`

	Shape *Shape `json:"shape,omitempty"` // nil if the group has never had a node
	// HadData holds the ids of its machines that were ever seen to hold data. Swarm forgets a removed service's tasks, and their volumes stay.
	HadData []string `json:"had_data,omitempty"`
}

// Shape is what all of a group's nodes have, and so what its next one can be counted on to have.
type Shape struct {
	Resources    Resources         `json:"resources"`
	OS           string            `json:"os,omitempty"`
	Arch         string            `json:"arch,omitempty"`
	EngineLabels map[string]string `json:"engine_labels,omitempty"`
	Plugins      []string          `json:"plugins,omitempty"`
	Zone         string            `json:"zone,omitempty"`
	Size         string            `json:"size,omitempty"`
	Spot         bool              `json:"spot,omitempty"`
}
