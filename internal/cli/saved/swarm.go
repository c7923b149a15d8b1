package saved

// This file and clouds.go define format 2. To change a name or a meaning in them is to make a new format.

import (
	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/sick"
	"github.com/nodekeeper/nodekeeper/internal/store"
	"github.com/nodekeeper/nodekeeper/policy"
	"github.com/nodekeeper/nodekeeper/reconcile"
)

func swarmObject(c *reconcile.Capture) object {
	fields := snapshotObject(&c.Snapshot)
	fields["time"] = &c.Time
	fields["errors"] = values(&c.Errors)
	fields["sizings"] = keyed(&c.Sizings, sizingObject, asText)
	fields["growth"] = &c.Growth // in the form that the swarm stores it in
	return fields
}

func sizingObject(s *fleet.Sizing) object {
	return object{"maximum": &s.Maximum, "bar": &s.Bar, "launchFailure": &s.LaunchFailure}
}

func healthObject(h *sick.Health) object {
	return object{"evidence": &h.Evidence, "recovered": &h.Recovered}
}

// snapshotObject leaves the surveys to clouds.go.
func snapshotObject(s *policy.Snapshot) object {
	return object{
		"nodes":           list(&s.Nodes, nodeObject, "id"),
		"localID":         &s.LocalID,
		"workload":        optional(&s.Workload, workloadObject),
		"pause":           optional(&s.Pause, pauseObject),
		"health":          keyed(&s.Health, healthObject, asText),
		"promotion":       optional(&s.Promotion, promotionObject),
		"promotionUnread": &s.PromotionUnread,
		"autolock":        &s.Autolock,
		"recovery":        object{"generation": &s.Recovery.Generation, "restored": &s.Recovery.Restored, "heldUntil": &s.Recovery.HeldUntil},
		"previousLabels":  &s.PreviousLabels,
		"hookedSince":     &s.HookedSince,
		"hookExtended":    &s.HookExtended,
		"clockStepped":    &s.ClockStepped,
		"lockTrouble":     &s.LockTrouble,
		"mayDemoteLocal":  &s.MayDemoteLocal,
		"preview":         &s.Preview,
	}
}

var raftStates = []spelling[fleet.RaftState]{
	{fleet.NotInRaft, "none"},
	{fleet.RaftUnclear, "unclear"},
	{fleet.RaftUnreachable, "unreachable"},
	{fleet.RaftReachable, "reachable"},
}

func nodeObject(n *fleet.Node) object {
	return object{
		"id":           &n.ID,
		"version":      &n.Version,
		"name":         &n.Name,
		"labels":       &n.Labels,
		"role":         &n.Role,
		"availability": &n.Availability,
		"hostname":     &n.Hostname,
		"state":        &n.State,
		"joined":       &n.Joined,
		"updated":      &n.Updated,
		"addr":         &n.Addr,
		"raft":         oneOf(&n.Raft, raftStates),
		"raftAddr":     &n.RaftAddr,
		"raftPort":     &n.RaftPort,
		"leader":       &n.Leader,
		"engineLabels": &n.EngineLabels,
		"os":           &n.OS,
		"arch":         &n.Arch,
		"resources":    &n.Resources,
		"plugins":      values(&n.Plugins),
	}
}

func workloadObject(w *fleet.Workload) object {
	return object{
		"services": list(&w.Services, serviceObject, "id"),
		"tasks":    list(&w.Tasks, taskObject, "id"),
		"tasksOf":  &w.TasksOf,
		"volumes":  list(&w.Volumes, volumeObject, "name"),
	}
}

func serviceObject(s *fleet.Service) object {
	return object{
		"id":            &s.ID,
		"name":          &s.Name,
		"version":       &s.Version,
		"labels":        &s.Labels,
		"constraints":   values(&s.Constraints),
		"dormant":       &s.Dormant,
		"global":        &s.Global,
		"job":           &s.Job,
		"usesVolumes":   &s.UsesVolumes,
		"forced":        &s.Forced,
		"update":        &s.Update,
		"updateStarted": &s.UpdateStarted,
		"updateDelay":   &s.UpdateDelay,
		"hasPrevious":   &s.HasPrevious,
		"virtualIPs":    list(&s.VirtualIPs, addressObject),

		"replicas":       &s.Replicas,
		"needs":          needsObject(&s.Needs),
		"restart":        restartObject(&s.Restart),
		"preferences":    &s.Preferences,
		"writesLocally":  &s.WritesLocally,
		"imageHasVolume": &s.ImageHasVolume,
	}
}

func taskObject(t *fleet.Task) object {
	return object{
		"id":        &t.ID,
		"nodeID":    &t.NodeID,
		"serviceID": &t.ServiceID,
		"slot":      &t.Slot,
		"state":     &t.State,
		"desired":   &t.Desired,
		"err":       &t.Err,
		"created":   &t.Created,
		"changed":   &t.Changed,
		"addresses": list(&t.Addresses, addressObject),
		"reserved":  &t.Reserved,
		"forced":    &t.Forced,

		"writesLocally": &t.WritesLocally,
	}
}

func needsObject(n *fleet.Needs) object {
	return object{
		"reserved":   &n.Reserved,
		"platforms":  values(&n.Platforms),
		"maxPerNode": &n.MaxPerNode,
		"hostPorts":  values(&n.HostPorts),
		"plugins":    values(&n.Plugins),
	}
}

func restartObject(r *fleet.Restart) object {
	return object{"never": &r.Never, "maxAttempts": &r.MaxAttempts, "window": &r.Window}
}

func addressObject(a *fleet.NetworkAddress) object {
	return object{"networkID": &a.NetworkID, "addr": &a.Addr}
}

func volumeObject(v *fleet.Volume) object {
	return object{"name": &v.Name, "nodeIDs": values(&v.NodeIDs)}
}

func pauseObject(p *fleet.Pause) object {
	return object{"by": &p.By, "since": &p.Since, "until": &p.Until, "reason": &p.Reason}
}

func promotionObject(p *fleet.Promotion) object {
	return object{"node": &p.Node, "hostname": &p.Hostname, "started": &p.Started}
}

func removalObject(r *store.Removal) object {
	return object{
		"id":       &r.ID,
		"hostname": &r.Hostname,
		"role":     &r.Role,
		"group":    &r.Group,
		"instance": &r.Instance,
		"class":    &r.Class,
		"reason":   &r.Reason,
		"time":     &r.Time,
		"by":       &r.By,
		"labels":   &r.Labels,
		"joined":   &r.Joined,
	}
}
