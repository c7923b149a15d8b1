package aws

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
)

var instanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

func isInstanceID(text string) bool {
	return strings.HasPrefix(text, "i-") && instanceID.MatchString(text)
}

// HostnameOf is the name that EC2 derives from an address, such as ip-10-0-1-7.
func HostnameOf(address netip.Addr) string {
	return "ip-" + strings.ReplaceAll(address.String(), ".", "-")
}

func addressInHostname(shortName string) (netip.Addr, bool) {
	digits, found := strings.CutPrefix(shortName, "ip-")
	if !found {
		return netip.Addr{}, false
	}
	address, err := netip.ParseAddr(strings.ReplaceAll(digits, "-", "."))
	return address, err == nil && address.Is4()
}

// terminating lists its states in full: Terminating:Retained is kept alive, and AWS adds new ones.
func terminating(lifecycle string) bool {
	return lifecycle == "Terminating" || lifecycle == "Terminating:Wait" || lifecycle == "Terminating:Proceed"
}

func warm(lifecycle string) bool { return strings.HasPrefix(lifecycle, "Warmed") }

func stateOf(ec2State, lifecycle string) fleet.MachineState {
	switch {
	case ec2State == "terminated":
		return fleet.Gone
	case ec2State == "shutting-down" || terminating(lifecycle):
		return fleet.Terminating
	case ec2State == "":
		return fleet.CannotTell
	case ec2State == "pending":
		return fleet.Starting
	case ec2State == "stopping" || ec2State == "stopped" || warm(lifecycle):
		return fleet.Stopped
	case ec2State == "running":
		return fleet.Running
	default:
		return fleet.Present
	}
}

// buildIndex joins what the groups say of each instance with what EC2 says.
func (s *survey) buildIndex() {
	s.index = identity.NewIndex(s.began)
	s.members, s.departed, s.unseen = map[string][]fleet.Instance{}, map[string]fleet.Instance{}, map[string]Member{}
	for _, l := range s.listings {
		group := s.id(l)
		for _, member := range slices.Concat(l.Members, l.warm) {
			instance := s.instance(member.ID, member.Lifecycle)
			instance.Group, instance.Weight = group, member.Weight
			instance.AwaitsHook = l.hooked && waiting(member.Lifecycle)
			instance.HookToCome = l.hooked && member.Lifecycle == "Terminating" && s.instances[member.ID].State == "running"
			if interrupted(s.spot[member.ID]) && s.instances[member.ID].State == "running" {
				instance.Notice = fleet.NoticeSpot
			} else if instance.AwaitsHook {
				instance.Notice = staysAfterHook[member.Lifecycle]
			}
			if l.failure() == nil {
				s.members[l.Name] = append(s.members[l.Name], instance)
			} else {
				instance.State = fleet.CannotTell
			}
			if _, shown := s.instances[member.ID]; shown || instance.State.Departed() {
				s.file(instance)
			} else {
				s.unseen[member.ID] = member
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.instances)) {
		if s.index.ByID(id) != nil {
			continue
		}
		if instance := s.instance(id, ""); instance.State.Departed() {
			s.departed[id] = instance
		} else {
			s.file(instance)
		}
	}
}

func (s *survey) instance(id, lifecycle string) fleet.Instance {
	described := s.instances[id]
	return fleet.Instance{
		ID: id, Name: id, State: stateOf(described.State, lifecycle), Zone: described.Zone, Size: described.Type, Spot: described.Spot, Pooled: warm(lifecycle),
		Created:     cloud.Shift(described.Created, s.skew),
		Started:     cloud.Shift(described.Launched, s.skew),
		Stopped:     cloud.Shift(described.Stopped, s.skew),
		Provisioned: described.State == "running" && !strings.Contains(lifecycle, "Pending"),
		Reserve:     lifecycle != "InService" && !strings.HasPrefix(lifecycle, "Pending"),
	}
}

func (s *survey) file(instance fleet.Instance) {
	described := s.instances[instance.ID]
	names := []string{instance.ID, described.DNSName}
	for _, address := range described.Addresses {
		if address.Is4() {
			names = append(names, HostnameOf(address))
		}
	}
	s.index.Add(instance, names, described.Addresses)
}
