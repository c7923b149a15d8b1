package policy

import (
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// Scaling is the settings under scale. Package scale decides by them.
type Scaling struct {
	Groups   []GroupLimits // best first; none turns scaling off
	OutAfter time.Duration // how long a task must have been pending
	InAfter  time.Duration // how long a node must have been unneeded
	Boot     time.Duration // how long a new machine may take to become a Ready node
}

// GroupLimits is one entry of scale.groups.
type GroupLimits struct {
	Name            string
	Least, Greatest int
}

// LimitsOf reports false for a group that is not to be scaled.
func (s *Scaling) LimitsOf(group *fleet.Group) (GroupLimits, bool) {
	for _, limits := range s.Groups {
		if group != nil && group.IsNamed(limits.Name) {
			return limits, true
		}
	}
	return GroupLimits{}, false
}
