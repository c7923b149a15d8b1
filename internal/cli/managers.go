package cli

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/claim"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/doctor"
)

// locateManagers asks the clouds about the managers that the engine remembers. With no leader there is no list of nodes,
// and an address is all that is known of each.
func (s *session) locateManagers(ctx context.Context) []doctor.Manager {
	known, _ := s.swarm.KnownManagers(ctx) // without them, the finding still gives the steps
	request := cloud.Request{Claims: claim.Set{"*"}, Clock: time.Now, All: true}
	for _, manager := range known {
		request.Nodes = append(request.Nodes, fleet.Node{ID: manager.NodeID, Hostname: manager.NodeID, Addr: manager.Addr, State: fleet.NodeDown})
	}
	surveys, _ := cloud.NewReader(s.clouds...).Read(ctx, request)
	managers := make([]doctor.Manager, len(known))
	for i, manager := range known {
		managers[i].KnownManager = manager
		managers[i].Machine, managers[i].Evidence = machineAt(manager.Addr, surveys)
	}
	return managers
}

// machineAt gives the machine that has an address, or one that is Gone if nothing has it; or else why that is not known.
func machineAt(address netip.Addr, surveys []fleet.Survey) (machine fleet.Instance, whyUnknown string) {
	// A machine younger than this may have taken over a dead manager's address.
	const presumedAge = 10 * time.Minute
	if len(surveys) == 0 {
		return machine, "no cloud is set"
	}
	var holders []fleet.Holder
	for i := range surveys {
		for _, listed := range surveys[i].Machines() {
			if slices.Contains(listed.Addresses, address) {
				holders = append(holders, fleet.Holder{Kind: fleet.HeldByMachine, Machine: listed})
			}
		}
		if holder, answered := surveys[i].Holders[address]; answered {
			holders = append(holders, holder)
		}
		for _, group := range surveys[i].Groups {
			if group.Err != nil || group.NetworkErr != nil {
				whyUnknown = group.Name + " cannot be read"
			}
		}
	}
	for _, holder := range holders {
		switch {
		case holder.Kind == fleet.HeldByMachine && time.Since(holder.Machine.Created) < presumedAge:
			return fleet.Instance{}, holder.Machine.Name + " has that address, but is new"
		case holder.Kind == fleet.HeldByMachine:
			return holder.Machine, ""
		case holder.Kind == fleet.HeldByOther:
			whyUnknown = holder.Detail + " has that address"
		case holder.Kind == fleet.HolderUnknown:
			whyUnknown = holder.Detail
		}
	}
	if len(holders) > 0 && whyUnknown == "" {
		machine.State = fleet.Gone
	}
	return machine, whyUnknown
}
