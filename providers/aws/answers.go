package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// Machines asks EC2 for the ids, which finds a terminated instance for about an hour.
func (l *listing) Machines(ctx context.Context, sought []fleet.Sought) (map[string]fleet.Instance, error) {
	answers := map[string]fleet.Instance{}
	if l.partial != nil {
		return answers, nil //nolint:nilerr // the groups report it, and no answer means "cannot tell"
	}
	var ids []string
	for _, one := range sought {
		if isInstanceID(one.ID) { // EC2 does not find any other text either, which would prove nothing
			ids = append(ids, one.ID)
			answers[one.ID] = fleet.Instance{ID: one.ID, Name: one.ID, State: fleet.Gone, NotFound: true}
		}
	}
	instances, err := l.api.InstancesByID(ctx, ids)
	if err != nil {
		return nil, describe(err, "read EC2 instances")
	}
	described := make(map[string]Instance, len(instances))
	for i := range instances {
		described[instances[i].ID] = instances[i]
		answers[instances[i].ID] = describeInstance(instances[i].ID, &instances[i], &Member{})
	}
	for _, g := range l.groups {
		for _, member := range g.allMembers() {
			if _, asked := answers[member.ID]; asked {
				answers[member.ID] = l.describeMember(g, &member, described[member.ID])
			}
		}
	}
	l.nameCauses(ctx, sought, answers)
	return answers, nil
}

// Holders asks for the network interfaces that have the addresses.
func (l *listing) Holders(ctx context.Context, addresses []netip.Addr) (map[netip.Addr]fleet.Holder, error) {
	holders := make(map[netip.Addr]fleet.Holder, len(addresses))
	unlisted := l.unlistedMembers(l.groups)
	for _, address := range addresses {
		holders[address] = l.ifNoInterface(address, unlisted)
	}
	taken := map[netip.Addr]fleet.Holder{}
	for _, vpc := range l.vpcs() {
		interfaces, err := l.api.Interfaces(ctx, vpc, addresses)
		if cloud.IsDenied(err) {
			return cloud.CannotTell(addresses, err), nil
		}
		if err != nil {
			return nil, fmt.Errorf("read network interfaces: %w", err)
		}
		for i := range interfaces {
			for _, address := range interfaces[i].Addresses {
				if _, twice := taken[address]; twice {
					taken[address] = fleet.Holder{Detail: "two of the groups' VPCs use it"}
				} else if _, asked := holders[address]; asked {
					taken[address] = holderOf(&interfaces[i])
				}
			}
		}
	}
	maps.Copy(holders, taken)
	return holders, nil
}

// ifNoInterface says what it shows that EC2 lists no interface with an address.
func (l *listing) ifNoInterface(address netip.Addr, unlisted []Member) fleet.Holder {
	if len(unlisted) > 0 {
		return fleet.Holder{Detail: "EC2 does not show the member " + unlisted[0].ID + " yet"}
	}
	for _, g := range l.groups {
		for _, subnet := range g.subnets {
			inside := slices.ContainsFunc(subnet.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
			if inside && subnet.Owner != l.account {
				return fleet.Holder{Detail: fmt.Sprintf("only account %s, which owns the subnet, sees all of its interfaces", subnet.Owner)}
			}
		}
	}
	return fleet.Holder{Kind: fleet.HeldByNothing}
}

func holderOf(nic *Interface) fleet.Holder {
	if nic.Instance == "" {
		return fleet.Holder{Kind: fleet.HeldByOther, Detail: fmt.Sprintf("an interface of no instance (%s)", cmp.Or(nic.Description, "with no description"))}
	}
	described := Instance{State: "unstated", Addresses: nic.Addresses, Created: nic.Created}
	return fleet.Holder{Kind: fleet.HeldByMachine, Machine: describeInstance(nic.Instance, &described, &Member{})}
}
