package swarm

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/network"
	types "github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/api/types/volume"

	"github.com/nodekeeper/nodekeeper/fleet"
)

const (
	// mostFilterValues bounds a filter, since the engine looks up each value in turn.
	mostFilterValues = 256

	containers  = string(types.RuntimeContainer)
	attachments = string(types.RuntimeNetworkAttachment)
)

// Services lists every service.
func (c *Client) Services(ctx context.Context) (services []fleet.Service, err error) {
	err = c.call(ctx, "list services", func(ctx context.Context) error {
		services, err = listEach(ctx, toService, func(ctx context.Context) ([]types.Service, error) {
			return c.docker.ServiceList(ctx, types.ServiceListOptions{})
		})
		return err
	})
	return services, err
}

// Tasks lists at least the tasks and attachments that the filter chooses.
func (c *Client) Tasks(ctx context.Context, filter fleet.TaskFilter) ([]fleet.Task, error) {
	if len(filter.IDs) > 0 {
		return c.tasksByID(ctx, filter.IDs)
	}
	if count := len(filter.NodeIDs) + len(filter.ServiceIDs); count > 0 && count <= mostFilterValues {
		// A node or service that has just gone fails the whole call.
		if tasks, err := c.listTasks(ctx, filter, containers, attachments); !errors.Is(err, fleet.ErrNotFound) && !tooBig(err) {
			return tasks, err
		}
	}
	tasks, err := c.listTasks(ctx, fleet.TaskFilter{}, containers, attachments)
	if tooBig(err) {
		return c.tasksByService(ctx)
	}
	return tasks, err
}

func (c *Client) tasksByID(ctx context.Context, ids []string) ([]fleet.Task, error) {
	var tasks []fleet.Task
	for some := range slices.Chunk(ids, mostFilterValues) {
		listed, err := c.listTasks(ctx, fleet.TaskFilter{IDs: some}, containers, attachments)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, listed...)
	}
	return tasks, nil
}

func tooBig(err error) bool {
	return err != nil && strings.Contains(err.Error(), "code = ResourceExhausted")
}

func (c *Client) tasksByService(ctx context.Context) ([]fleet.Task, error) {
	services, err := c.Services(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := c.listTasks(ctx, fleet.TaskFilter{}, attachments)
	if err != nil {
		return nil, err
	}
	for i := range services {
		some, err := c.listTasks(ctx, fleet.TaskFilter{ServiceIDs: []string{services[i].ID}}, containers)
		if err != nil && !errors.Is(err, fleet.ErrNotFound) {
			return nil, err
		}
		tasks = append(tasks, some...)
	}
	return tasks, nil
}

// listTasks names its runtimes because the engine hides attachments unless it is asked for them.
func (c *Client) listTasks(ctx context.Context, filter fleet.TaskFilter, runtimes ...string) (tasks []fleet.Task, err error) {
	args := filters.NewArgs()
	for key, values := range map[string][]string{"runtime": runtimes, "id": filter.IDs, "node": filter.NodeIDs, "service": filter.ServiceIDs} {
		for _, value := range values {
			args.Add(key, value)
		}
	}
	err = c.call(ctx, "list tasks", func(ctx context.Context) error {
		tasks, err = listEach(ctx, toTask, func(ctx context.Context) ([]types.Task, error) {
			return c.docker.TaskList(ctx, types.TaskListOptions{Filters: args})
		})
		return err
	})
	return tasks, err
}

// Networks lists the overlay networks.
func (c *Client) Networks(ctx context.Context) (networks []fleet.Network, err error) {
	err = c.call(ctx, "list networks", func(ctx context.Context) error {
		listed, err := c.docker.NetworkList(ctx, network.ListOptions{Filters: filters.NewArgs(filters.Arg("scope", "swarm"))})
		networks = convertAll(listed, toNetwork)
		return err
	})
	return networks, err
}

// RollBack returns a service to its previous spec, unless it has changed since that version.
// The manager swaps the two specs that it has stored, so no field and no registry credential passes through here.
func (c *Client) RollBack(ctx context.Context, id string, version uint64) error {
	return c.call(ctx, "roll back service "+id, func(ctx context.Context) error {
		service, _, err := c.docker.ServiceInspectWithRaw(ctx, id, types.ServiceInspectOptions{})
		if err != nil {
			return err
		}
		_, err = c.docker.ServiceUpdate(ctx, id, types.Version{Index: version}, service.Spec,
			types.ServiceUpdateOptions{Rollback: "previous", RegistryAuthFrom: types.RegistryAuthFromPreviousSpec})
		return err
	})
}

// Volumes lists the cluster volumes.
func (c *Client) Volumes(ctx context.Context) (volumes []fleet.Volume, err error) {
	err = c.call(ctx, "list volumes", func(ctx context.Context) error {
		const firstWithClusterVolumes = "1.42" // Docker 23
		if ping, err := c.docker.Ping(ctx); err != nil || versions.LessThan(ping.APIVersion, firstWithClusterVolumes) {
			return err
		}
		listed, err := c.docker.VolumeList(ctx, volume.ListOptions{})
		for _, from := range listed.Volumes {
			if from.ClusterVolume == nil {
				continue
			}
			converted := fleet.Volume{Name: from.Name}
			for _, status := range from.ClusterVolume.PublishStatus {
				// Once the node has done its part, a manager finishes the rest.
				if status.State != volume.StatePendingUnpublish {
					converted.NodeIDs = append(converted.NodeIDs, status.NodeID)
				}
			}
			volumes = append(volumes, converted)
		}
		return err
	})
	return volumes, err
}

func toService(s *types.Service) fleet.Service {
	service := fleet.Service{ID: s.ID, Name: s.Spec.Name, Version: s.Version.Index, Labels: s.Spec.Labels, Details: toDetails(s)}
	// Any change during an update, even of a label, makes the broken spec the previous one too.
	if previous := s.PreviousSpec; previous != nil {
		service.HasPrevious = !reflect.DeepEqual(previous.TaskTemplate, s.Spec.TaskTemplate) || !reflect.DeepEqual(previous.EndpointSpec, s.Spec.EndpointSpec)
	}
	if placement := s.Spec.TaskTemplate.Placement; placement != nil {
		service.Constraints = placement.Constraints
		service.Preferences = len(placement.Preferences) > 0
	}
	service.Needs = toNeeds(&s.Spec)
	service.Restart = toRestart(s.Spec.TaskTemplate.RestartPolicy)
	service.WritesLocally = writesLocally(&s.Spec.TaskTemplate)
	mode := s.Spec.Mode
	if mode.Replicated != nil {
		service.Replicas = toCount(mode.Replicated.Replicas)
	}
	scaledToZero := mode.Replicated != nil && mode.Replicated.Replicas != nil && *mode.Replicated.Replicas == 0
	service.Global, service.Job = mode.Global != nil, mode.ReplicatedJob != nil || mode.GlobalJob != nil
	service.Dormant, service.Forced = service.Job || scaledToZero, s.Spec.TaskTemplate.ForceUpdate
	if container := s.Spec.TaskTemplate.ContainerSpec; container != nil {
		service.UsesVolumes = slices.ContainsFunc(container.Mounts, func(m mount.Mount) bool { return m.Type == mount.TypeCluster })
	}
	if update := s.UpdateStatus; update != nil && update.StartedAt != nil {
		service.Update, service.UpdateStarted = fleet.UpdateState(update.State), *update.StartedAt
	}
	if pace := s.Spec.UpdateConfig; pace != nil {
		service.UpdateDelay = max(pace.Delay, pace.Monitor)
	}
	for _, vip := range s.Endpoint.VirtualIPs {
		service.VirtualIPs = append(service.VirtualIPs, fleet.NetworkAddress{NetworkID: vip.NetworkID, Addr: parseAddr(vip.Addr)})
	}
	return service
}

func toTask(t *types.Task) fleet.Task {
	task := fleet.Task{
		ID: t.ID, NodeID: t.NodeID, ServiceID: t.ServiceID, Slot: t.Slot,
		State: fleet.TaskState(t.Status.State), Desired: fleet.TaskState(t.DesiredState), Err: withoutCommand(t.Status.Err),
		Created: t.CreatedAt, Changed: t.Status.Timestamp, Forced: t.Spec.ForceUpdate, WritesLocally: writesLocally(&t.Spec),
	}
	if asked := t.Spec.Resources; asked != nil && asked.Reservations != nil {
		// The spec asks for any two GPUs, and the task says which two it was given.
		task.Reserved = toResources(types.Resources{NanoCPUs: asked.Reservations.NanoCPUs, MemoryBytes: asked.Reservations.MemoryBytes, GenericResources: t.GenericResources})
	}
	for i := range t.NetworksAttachments {
		attachment := &t.NetworksAttachments[i]
		for _, address := range attachment.Addresses {
			task.Addresses = append(task.Addresses, fleet.NetworkAddress{NetworkID: attachment.Network.ID, Addr: parseAddr(address)})
		}
	}
	return task
}

func toNetwork(n *network.Summary) fleet.Network {
	converted := fleet.Network{ID: n.ID, Name: n.Name, Ingress: n.Ingress, Created: n.Created, Options: n.Options}
	converted.Unallocated = n.Driver == "" // the engine shows the driver only once it has set the network up
	for _, pool := range n.IPAM.Config {
		if subnet, err := netip.ParsePrefix(cmp.Or(pool.IPRange, pool.Subnet)); err == nil {
			converted.Subnets = append(converted.Subnets, subnet.Masked())
		}
	}
	return converted
}

// withoutCommand cuts a task's error where the runtime quotes its command, which may hold a password. Errors reach the page and the webhook.
func withoutCommand(err string) string {
	if before, _, quotes := strings.Cut(err, "exec: "); quotes {
		return before + "its command cannot be run; `docker service ps --no-trunc` says why"
	}
	return err
}
