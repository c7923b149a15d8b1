package fleet

import "time"

// SurveyRequest asks for a survey in which only what is due is read again. A group is read when the swarm shows a change
// in a node that may be its own, and as the fields here say.
type SurveyRequest struct {
	Nodes []Node
	Clock func() time.Time // the engine's
	// ClockStepped is when that clock was last seen to jump forward. A node that joined before then may be younger than it seems.
	ClockStepped time.Time

	// All has every group read again.
	All bool
	// Needed holds the ids of the groups for whose next reading a step waits.
	Needed map[string]bool
	// MaxAge holds, by group id, how old a reading may grow. For other groups that is Audit.
	MaxAge map[string]time.Duration
	Audit  time.Duration
	// Poll is how often the groups that give notice are asked for it. Zero is never.
	Poll time.Duration
	// Notices has the notices read that take a request of their own, as a spot interruption does.
	Notices bool
	// AddressesOf names the groups whose findings are to have their machines' addresses.
	AddressesOf []string

	// Wake, if set, has the survey wait only a moment for its reads. The slower ones go on for as long as
	// the survey's context lasts, and Wake is called when one ends or has become slow. It must not block.
	Wake func()
}
