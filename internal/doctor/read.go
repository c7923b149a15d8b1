package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/store"
)

// Swarm is what the checks read of a manager, beside what a pass does.
type Swarm interface {
	store.Swarm
	Services(ctx context.Context) ([]fleet.Service, error)
	Tasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error)
	Networks(ctx context.Context) ([]fleet.Network, error)
	Volumes(ctx context.Context) ([]fleet.Volume, error)
	ImageVolumes(ctx context.Context, image string) ([]string, error)
	Rotation(ctx context.Context) (*fleet.Rotation, error)
}

// Read adds the inputs that a pass does not read. What fails is noted in Unread.
func (s *Snapshot) Read(ctx context.Context, swarm Swarm) {
	s.Workload.Services, s.Unread[Services] = swarm.Services(ctx)
	s.Workload.Tasks, s.Unread[Tasks] = swarm.Tasks(ctx, fleet.TaskFilter{})
	s.ImageVolumes = imageVolumes(ctx, swarm, s.Workload.Services)
	s.Networks, s.Unread[Networks] = swarm.Networks(ctx)
	s.Volumes, s.Unread[Volumes] = swarm.Volumes(ctx)
	s.History, s.Unread[History] = store.History(ctx, swarm)
	s.Rotation, s.Unread[Rotation] = swarm.Rotation(ctx)
}

// imageVolumes leaves out an image that cannot be inspected. That is no error: a manager has only the images that it has run.
func imageVolumes(ctx context.Context, swarm Swarm, services []fleet.Service) map[string][]string {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	images := map[string]bool{}
	for i := range services {
		images[services[i].Details.Image] = true
	}
	volumes := map[string][]string{}
	for image := range images {
		if paths, err := swarm.ImageVolumes(ctx, image); err == nil {
			volumes[image] = paths
		}
	}
	return volumes
}

// ReadFaults adds what the running service has noted of its own failures. A note that has outlived its writer's lease does not count.
func (s *Snapshot) ReadFaults(ctx context.Context, records store.Records) {
	s.Faults, s.Unread[Faults] = s.readFaults(ctx, records)
}

func (s *Snapshot) readFaults(ctx context.Context, records store.Records) (faults []Finding, err error) {
	note, err := store.Faults{Records: records, Owner: s.Settings.Owner}.Read(ctx)
	if err != nil {
		return nil, err
	}
	leases, err := store.Leases(ctx, records) // a service that cannot read them does nothing, and leaves no note
	isHeld := func(lease fleet.Lease) bool {
		return lease.Name == s.Settings.Owner && lease.Holder != "" && lease.Expires.After(s.Now)
	}
	if note == "" || !slices.ContainsFunc(leases, isHeld) {
		return nil, err
	}
	if err := json.Unmarshal([]byte(note), &faults); err != nil {
		return nil, fmt.Errorf("the service's note of its faults is damaged: %w", err)
	}
	return faults, nil
}
