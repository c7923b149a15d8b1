package fleet

import (
	"strings"
	"time"
)

// Needs is what a service's next task asks of a node, beside its constraints.
type Needs struct {
	Reserved   Resources
	Platforms  []string // such as "linux/amd64"; either half may be empty, and then any will do
	MaxPerNode int
	HostPorts  []string // such as "8080/tcp"
	Plugins    []string // as PluginName gives them
}

// PluginName names a volume or log driver, such as "Volume/rexray:latest".
func PluginName(kind, name string) string { return kind + "/" + name }

// Restart says whether Swarm replaces a service's task. A drain counts as a failure.
type Restart struct {
	Never       bool
	MaxAttempts int           // zero: no limit
	Window      time.Duration // in which the attempts are counted; zero: for ever
}

// Replicated reports whether Swarm keeps a number of the service's tasks running, wherever they fit.
func (s *Service) Replicated() bool { return !s.Global && !s.Job }

// MidUpdate reports whether an update or a rollback is running or paused.
func (s *Service) MidUpdate() bool {
	return s.Updating() || s.Update == UpdatePaused || s.Update == RollbackPaused
}

// Updating reports whether an update or a rollback is running.
func (s *Service) Updating() bool { return s.Update == Updating || s.Update == RollingBack }

// Live reports whether the task is meant to run, and has not ended.
func (t *Task) Live() bool { return t.Desired.Wanted() && !t.State.Finished() }

// Serving reports whether the task runs, and has not been told to stop.
func (t *Task) Serving() bool { return t.State == TaskRunning && t.Desired.Wanted() }

// AwaitsNode reports whether the scheduler has yet to find the task a node. A global service's task always has one.
func (t *Task) AwaitsNode() bool { return t.State == TaskPending && t.NodeID == "" && t.Live() }

// MovesByUpdate reports whether the service's label asks for a forced update to move it off a leaving node.
func (s *Service) MovesByUpdate() bool {
	return strings.EqualFold(strings.TrimSpace(s.Labels[LabelMove]), "update")
}

// KindOf gives "generic gpu" for "generic gpu=UUID1". A service asks for so many of a kind, and never for a named one.
func KindOf(resource string) string {
	kind, _, _ := strings.Cut(resource, "=")
	return kind
}

// ByKind adds up the named resources of each kind.
func (r Resources) ByKind() Resources {
	kinds := make(Resources, len(r))
	for resource, amount := range r {
		kinds[KindOf(resource)] += amount
	}
	return kinds
}

// Any reports whether there is some of any resource.
func (r Resources) Any() bool {
	for _, amount := range r {
		if amount > 0 {
			return true
		}
	}
	return false
}
