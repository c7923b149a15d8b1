// Package reconcile observes the swarm and the clouds, has policy decide, acts, and reports.
// Every command, and the service's loop, goes through its one pass.
package reconcile

import (
	"cmp"
	"context"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/rebalance"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
)

// Swarm is a swarm manager. Its errors match those of package fleet.
type Swarm interface {
	store.Records
	Engine(ctx context.Context) (fleet.Engine, error)
	Nodes(ctx context.Context) ([]fleet.Node, error)
	Managers(ctx context.Context) ([]fleet.Node, error)
	Node(ctx context.Context, id string) (fleet.Node, error)
	UpdateNode(ctx context.Context, id string, version uint64, spec fleet.Spec) error
	RemoveNode(ctx context.Context, id string, force bool) error
	Services(ctx context.Context) ([]fleet.Service, error)
	Tasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error)
	RollBack(ctx context.Context, serviceID string, version uint64) error
	ForceUpdate(ctx context.Context, serviceID string, version uint64) error
	SetReplicas(ctx context.Context, serviceID string, version uint64, replicas int, labels map[string]string) error
	ImageVolumes(ctx context.Context, image string) ([]string, error)
	Volumes(ctx context.Context) ([]fleet.Volume, error)
	Watch(ctx context.Context, configName string, changed func()) error
}

// Config is what a Reconciler is made of.
type Config struct {
	Swarm     Swarm
	Providers []cloud.Provider
	Settings  policy.Settings // an empty Owner is the default one
	Identity  string          // who is acting, for the lease, the lock and the history
	Parallel  int             // how many nodes are written at once; zero gives the default
	Progress  func(string)    // told what a pass is doing; may be nil, and may be called from several goroutines

	// Recoverable says that the swarm has backups, and so may have been restored from one.
	Recoverable bool
	// BeforePromotion must succeed before a node is made a manager. It may be nil.
	BeforePromotion func(ctx context.Context, candidate *fleet.Node) error
}

const defaultParallel = 32

// Reconciler runs passes, one at a time. What it remembers between them only saves calls, or shortens a wait.
type Reconciler struct {
	config Config
	clock  engineClock
	clouds cloudView
	hooks  hookKeeper
	// patience is with the lists of the workload.
	patience patience
	// retries backs off from a step that failed, so that a denied write is not tried on every pass.
	retries cloud.Backoff
	deleted map[string]bool // groups that were seen to be deleted, and are still missing
	// dueSince holds, for each step that waits for a reading, when it first did.
	dueSince map[attempt]time.Time

	census  census
	scaling scalingMemory
	images  map[string]inspection
	moves   map[string]rebalance.Attempt // by service id
}

// New makes a Reconciler.
func New(config Config) *Reconciler {
	if config.Parallel <= 0 {
		config.Parallel = defaultParallel
	}
	// A node counts as adopted only if its owner's label is not empty.
	config.Settings.Owner = cmp.Or(config.Settings.Owner, policy.Defaults().Owner)
	if config.Progress == nil {
		config.Progress = func(string) {}
	}
	return &Reconciler{
		config: config, clouds: newCloudView(config.Providers), deleted: map[string]bool{},
		hooks:   hookKeeper{answers: map[string]hookAnswer{}, sending: map[string]int{}, changed: make(chan struct{}, 1)},
		scaling: scalingMemory{sizings: map[string]sizingRead{}}, images: map[string]inspection{}, moves: map[string]rebalance.Attempt{},
	}
}
