package fleet

import (
	"net/netip"
	"time"
)

// TaskState is where a task is in its life, in the engine's words.
type TaskState string

// The task states that nodekeeper tells apart. The engine has more.
const (
	TaskNew      TaskState = "new" // it has no addresses yet, so the scheduler does not see it
	TaskPending  TaskState = "pending"
	TaskRunning  TaskState = "running"
	TaskShutdown TaskState = "shutdown"
)

// Finished reports whether the state is one that a task never leaves.
func (s TaskState) Finished() bool {
	switch s {
	case "complete", TaskShutdown, "failed", "rejected", "remove", "orphaned":
		return true
	default:
		return false
	}
}

// Wanted reports whether a task with this desired state is meant to run. A job's task is desired to be complete.
func (s TaskState) Wanted() bool { return s == "complete" || !s.Finished() }

// Resources is an amount of each kind of resource: "cpu" in billionths, "memory" in bytes, and the generic ones.
type Resources map[string]int64

// Task is a service's task, or a plain container's attachment to a network.
type Task struct {
	ID        string
	NodeID    string
	ServiceID string // empty for an attachment
	Slot      int    // which replica it is; a replacement has the same
	State     TaskState
	Desired   TaskState
	Err       string
	Created   time.Time
	Changed   time.Time
	Addresses []NetworkAddress
	Reserved  Resources
	Forced    uint64 // the Forced of its service when it was created
	// WritesLocally says that it has, or had, a writable volume or bind mount.
	WritesLocally bool
}

// Attachment reports whether the task stands for a plain container. A drain never stops one.
func (t *Task) Attachment() bool { return t.ServiceID == "" }

// TaskFilter chooses the tasks on some nodes, of some services, or with some ids. The zero value chooses all.
type TaskFilter struct {
	IDs        []string
	NodeIDs    []string
	ServiceIDs []string
}

// NetworkAddress is one address in use on an overlay network.
type NetworkAddress struct {
	NetworkID string
	Addr      netip.Addr
}

// UpdateState is how far a service's last update came, in the engine's words.
type UpdateState string

// The update states that nodekeeper tells apart. The engine has more.
const (
	Updating        UpdateState = "updating"
	UpdatePaused    UpdateState = "paused"
	UpdateCompleted UpdateState = "completed"
	RolledBack      UpdateState = "rollback_completed"
	RollingBack     UpdateState = "rollback_started"
	RollbackPaused  UpdateState = "rollback_paused"
)

// Service is a swarm service.
type Service struct {
	ID            string
	Name          string
	Version       uint64
	Labels        map[string]string
	Constraints   []string
	Dormant       bool // scaled to zero, or a job: it needs no node just now
	Global, Job   bool
	UsesVolumes   bool   // it mounts a cluster volume
	Forced        uint64 // how many times an update was forced
	Update        UpdateState
	UpdateStarted time.Time
	UpdateDelay   time.Duration // the longest that an update rests after a task: its delay, or the time it monitors
	HasPrevious   bool          // it has a previous spec that would run other tasks
	VirtualIPs    []NetworkAddress
	Details       ServiceDetails `json:"-"`

	Replicas      int // zero unless it is replicated
	Needs         Needs
	Restart       Restart
	Preferences   bool // it has placement preferences
	WritesLocally bool // it has a writable volume or bind mount
	// ImageHasVolume is set only where the image was inspected, and declares a volume.
	ImageHasVolume bool
}

// Workload is what runs on the swarm.
type Workload struct {
	Services []Service
	Tasks    []Task
	// TasksOf, if it is not nil, holds the ids of the only nodes whose tasks were all read.
	TasksOf map[string]bool
	Volumes []Volume // read only where a service uses one
}

// Volume is a cluster volume.
type Volume struct {
	Name    string
	NodeIDs []string // where it is published, or has yet to be unpublished
}

// Network is an overlay network.
type Network struct {
	ID      string
	Name    string
	Subnets []netip.Prefix
	Ingress bool
	Created time.Time
	Options map[string]string // of its driver
	// Unallocated says that Swarm has given it no subnet, as when the one it asks for overlaps another.
	Unallocated bool
}
