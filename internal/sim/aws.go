package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/providers/aws"
)

// Where the world's Auto Scaling groups are.
const (
	Account = "000000000001"
	Region  = "eu-west-1"
	vpc     = "vpc-00000001"
)

// AWS is the world as Auto Scaling and EC2 show it.
func (l *Link) AWS() aws.API { return awsAPI{l} }

type awsAPI struct{ link *Link }

func (a awsAPI) Now() time.Time { return a.link.world.Now() }

func (a awsAPI) read(ctx context.Context, name, about string, work func(w *World) error) error {
	return a.link.call(Call{Name: name, Cloud: true, Context: ctx, About: about}, work)
}

func (a awsAPI) Account(ctx context.Context) (string, error) {
	return Account, a.read(ctx, "Account", "", func(*World) error { return nil })
}

func subnetID(number byte) string { return fmt.Sprintf("subnet-%08x", number) }

func lifecycleOf(m *Machine) string {
	switch {
	case m.Lifecycle == "" && m.Deleting:
		return "Terminating"
	case m.Lifecycle == "" && m.Creating:
		return "Pending"
	default:
		return cmp.Or(m.Lifecycle, "InService")
	}
}

func (w *World) members(g *Group, warm bool) []aws.Member {
	var members []aws.Member
	for _, m := range w.Machines {
		if m.member(g) && !m.Unenrolled && strings.HasPrefix(m.Lifecycle, "Warmed") == warm {
			members = append(members, aws.Member{ID: m.ID, Lifecycle: lifecycleOf(m), Zone: Region + cmp.Or(m.Zone, "a"), Weight: m.Weight, Protected: m.Protected})
		}
	}
	return members
}

func (a awsAPI) groups(ctx context.Context, wanted func(*Group) bool) (groups []aws.Group, err error) {
	err = a.read(ctx, "Groups", "", func(w *World) error {
		for _, g := range w.Groups {
			if g.Kind != AutoScaling || g.Deleted || !wanted(g) {
				continue
			}
			if g.Fault != nil {
				return g.Fault
			}
			groups = append(groups, aws.Group{
				Name: g.Name, Account: Account, Desired: w.wanted(g), Minimum: g.Minimum, Subnets: map[bool][]string{false: {subnetID(g.Subnet)}}[g.ByZones],
				Members: w.members(g, false), HasWarmPool: len(w.members(g, true)) > 0, Tags: maps.Clone(g.Tags), Maximum: cmp.Or(g.Maximum, usualMaximum),
			})
		}
		return nil
	})
	return groups, err
}

func (a awsAPI) GroupsNamed(ctx context.Context, names []string) ([]aws.Group, error) {
	return a.groups(ctx, func(g *Group) bool { return slices.Contains(names, g.Name) })
}

func (a awsAPI) GroupsTagged(ctx context.Context, tags map[string]string) ([]aws.Group, error) {
	return a.groups(ctx, func(g *Group) bool {
		for key, value := range tags {
			if g.Tags[key] != value {
				return false
			}
		}
		return true
	})
}

func invalid(message string) error {
	refusal := Refusal(http.StatusBadRequest, "ValidationError")
	refusal.Message = message
	return refusal
}

func (a awsAPI) onGroup(ctx context.Context, call, name string, work func(w *World, g *Group) error) error {
	return a.read(ctx, call, name, func(w *World) error {
		at := slices.IndexFunc(w.Groups, func(g *Group) bool { return g.Kind == AutoScaling && !g.Deleted && g.Name == name })
		if at < 0 {
			return invalid("Group " + name + " not found")
		}
		return work(w, w.Groups[at])
	})
}

func (a awsAPI) WarmPool(ctx context.Context, group string) (members []aws.Member, err error) {
	err = a.onGroup(ctx, "WarmPool", group, func(w *World, g *Group) error { members = w.members(g, true); return nil })
	return members, err
}

func (a awsAPI) TerminationHooks(ctx context.Context, group string) (hooks map[string]time.Duration, err error) {
	err = a.onGroup(ctx, "Hooks", group, func(_ *World, g *Group) error {
		hooks = map[string]time.Duration{}
		for _, name := range g.Hooks {
			hooks[name] = cmp.Or(g.HookTimeout, 30*time.Second)
		}
		return nil
	})
	return hooks, err
}

func (a awsAPI) Activities(ctx context.Context, group string, visit func(aws.Activity) bool) error {
	return a.onGroup(ctx, "Activities", group, func(_ *World, g *Group) error {
		if g.CausesFail {
			return Refusal(http.StatusForbidden, "AccessDenied")
		}
		for _, activity := range slices.Backward(g.activities) {
			if !visit(activity) {
				break
			}
		}
		return nil
	})
}

func (a awsAPI) Subnets(ctx context.Context, ids []string) (subnets []aws.Subnet, err error) {
	err = a.read(ctx, "Subnets", "", func(w *World) error {
		for _, g := range w.Groups {
			if id := subnetID(g.Subnet); slices.Contains(ids, id) {
				subnets = append(subnets, aws.Subnet{ID: id, VPC: vpc, Owner: cmp.Or(g.SubnetOwner, Account), Ranges: []netip.Prefix{g.Range()}})
			}
		}
		return nil
	})
	return subnets, err
}

func (a awsAPI) InstancesInVPC(ctx context.Context, id string) ([]aws.Instance, error) {
	return a.instances(ctx, true, func(m *Machine) bool { return id == vpc && !m.Gone })
}

func (a awsAPI) InstancesByID(ctx context.Context, ids []string) ([]aws.Instance, error) {
	sorted := slices.Sorted(slices.Values(ids))
	return a.instances(ctx, true, func(m *Machine) bool {
		_, found := slices.BinarySearch(sorted, m.ID)
		return found
	})
}

func (a awsAPI) InstancesOfZone(ctx context.Context, ids []string) ([]aws.Instance, error) {
	return a.instances(ctx, false, func(m *Machine) bool { return slices.Contains(ids, m.ID) })
}

func (a awsAPI) instances(ctx context.Context, wholeRegion bool, wanted func(*Machine) bool) (instances []aws.Instance, err error) {
	err = a.read(ctx, "Instances", "", func(w *World) error {
		for _, m := range w.Machines {
			wantedFromDownZone := m.Zone == w.ZoneDown && wanted(m)
			if w.ZoneDown != "" && (wholeRegion || wantedFromDownZone) {
				instances = nil
				return Refusal(http.StatusServiceUnavailable, "Unavailable")
			}
			if m.Group.Kind == AutoScaling && !m.Unlisted && wanted(m) {
				instances = append(instances, describeInstance(m))
			}
		}
		return nil
	})
	return instances, err
}

func (a awsAPI) Interfaces(ctx context.Context, id string, addresses []netip.Addr) (interfaces []aws.Interface, err error) {
	err = a.read(ctx, "Interfaces", "", func(w *World) error {
		if w.NetworkDenied {
			return Refusal(http.StatusForbidden, "UnauthorizedOperation")
		}
		wanted := map[netip.Addr]bool{}
		for _, address := range addresses {
			wanted[address] = id == vpc
		}
		for _, m := range w.Machines {
			listed := !m.Gone && !m.Unlisted
			if m.Group.Kind == AutoScaling && listed && wanted[m.Addr] {
				interfaces = append(interfaces, aws.Interface{Addresses: []netip.Addr{m.Addr}, Instance: m.ID, Created: m.Created})
			}
		}
		for _, m := range w.Foreign {
			if !m.Gone && wanted[m.Addr] && w.ownsSubnetOf(m.Addr) {
				interfaces = append(interfaces, aws.Interface{Addresses: []netip.Addr{m.Addr}, Instance: m.ID, Created: m.Created})
			}
		}
		for _, address := range w.Frontends {
			if wanted[address] {
				interfaces = append(interfaces, aws.Interface{Addresses: []netip.Addr{address}, Description: "ELB net/swarm"})
			}
		}
		return nil
	})
	return interfaces, err
}

// ownsSubnetOf reports whether this account sees other accounts' interfaces at an address.
func (w *World) ownsSubnetOf(address netip.Addr) bool {
	return !slices.ContainsFunc(w.Groups, func(g *Group) bool { return g.SubnetOwner != "" && g.Range().Contains(address) })
}

func (a awsAPI) SpotStatuses(ctx context.Context, ids []string) (statuses map[string]string, err error) {
	statuses = map[string]string{}
	err = a.read(ctx, "SpotStatuses", "", func(w *World) error {
		for _, m := range w.Machines {
			if m.Spot != "" && slices.Contains(ids, m.ID) {
				statuses[m.ID] = m.Spot
			}
		}
		return nil
	})
	return statuses, err
}

func describeInstance(m *Machine) aws.Instance {
	if m.Gone {
		terminated := aws.Instance{ID: m.ID, State: "terminated", Launched: m.Started}
		if m.Spot == Interrupted {
			terminated.StateReason = "Server.SpotInstanceTermination"
		}
		return terminated
	}
	instance := aws.Instance{
		ID: m.ID, State: [...]string{Running: "running", Starting: "pending", Stopped: "stopped"}[m.Power],
		DNSName: aws.HostnameOf(m.Addr) + "." + Region + ".compute.internal", Addresses: []netip.Addr{m.Addr}, Created: m.Created, Launched: m.Started,
		Subnet: subnetID(m.Group.Subnet), Zone: Region + cmp.Or(m.Zone, "a"), Type: "m7i.large", Spot: m.Spot != "",
	}
	if m.Deleting {
		instance.State = "shutting-down"
	}
	return instance
}

func (a awsAPI) write(ctx context.Context, name, id string, refuse func(*World, *Machine) error, change func(*Machine)) error {
	return a.link.call(Call{Name: name, Cloud: true, Context: ctx, Write: true, About: id}, func(w *World) error {
		at := slices.IndexFunc(w.Machines, func(m *Machine) bool { return m.ID == id && m.member(m.Group) })
		if at < 0 {
			return invalid("No active Lifecycle Action found, nor any managed instance " + id)
		}
		if err := refuse(w, w.Machines[at]); err != nil {
			return err
		}
		a.link.announce(Write{Call: name, Machine: w.Machines[at]})
		change(w.Machines[at])
		return nil
	})
}

func unlessWaitingFor(group, hook string) func(*World, *Machine) error {
	return func(_ *World, m *Machine) error {
		if !m.AwaitsHook() || m.Group.Name != group || !slices.Contains(m.Group.Hooks, hook) {
			return invalid("No active Lifecycle Action found with instance ID " + m.ID)
		}
		return nil
	}
}

func (a awsAPI) CompleteHook(ctx context.Context, group, hook, id string) error {
	return a.write(ctx, "CompleteHook", id, unlessWaitingFor(group, hook), func(m *Machine) {
		m.Lifecycle = strings.TrimSuffix(m.Lifecycle, "Wait") + "Proceed"
		m.HooksCompleted++
	})
}

func (a awsAPI) ExtendHook(ctx context.Context, group, hook, id string) error {
	return a.write(ctx, "ExtendHook", id, unlessWaitingFor(group, hook), func(m *Machine) { m.Heartbeats++ })
}

func (a awsAPI) MarkUnhealthy(ctx context.Context, id string) error {
	return a.write(ctx, "Repair", id, func(*World, *Machine) error { return nil }, func(m *Machine) {
		m.Repairs++
		beginTermination(m)
	})
}

func (a awsAPI) TerminateAndShrink(ctx context.Context, id string) error {
	return a.write(ctx, "Delete", id, func(w *World, m *Machine) error {
		if m.Doomed() || w.wanted(m.Group) <= m.Group.Minimum {
			return invalid("the instance is terminating, or the group is at its minimum size")
		}
		return nil
	}, beginTermination)
}

func beginTermination(m *Machine) {
	if len(m.Group.Hooks) > 0 {
		m.Lifecycle = Waiting
	} else {
		m.Deleting = true
	}
}
