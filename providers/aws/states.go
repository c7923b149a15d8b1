package aws

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// hostnames are globs for the names that EC2 gives: from the address, or from the instance's id.
var hostnames = []string{"ip-[0-9]*-[0-9]*-[0-9]*-[0-9]*", "i-" + strings.Repeat("[0-9a-f]", 8), "i-" + strings.Repeat("[0-9a-f]", 17)}

var instanceID = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)

func isInstanceID(text string) bool {
	return strings.HasPrefix(text, "i-") && instanceID.MatchString(text)
}

// HostnameOf is the name that EC2 derives from an address, such as ip-10-0-1-7.
func HostnameOf(address netip.Addr) string {
	return "ip-" + strings.ReplaceAll(address.String(), ".", "-")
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

// staysAfterHook names the states in which the termination hook fires, and the machine is not terminated.
var staysAfterHook = map[string]fleet.Notice{"ReplacingRootVolume:Wait": fleet.NoticeRootVolume, "Warmed:Pending:Wait": fleet.NoticeWarmPool}

func waiting(lifecycle string) bool {
	return strings.HasSuffix(lifecycle, "Terminating:Wait") || staysAfterHook[lifecycle] != ""
}

// interrupted reports whether a spot request's status is that of the two minutes' notice. The request may be closed already.
// A recommendation to rebalance has no status, and is no notice.
func interrupted(status string) bool {
	return strings.HasPrefix(status, "marked-for-") || strings.HasPrefix(status, "instance-terminated-")
}

// describeInstance joins what EC2 says of an instance with what its group says. Either may say nothing.
func describeInstance(id string, described *Instance, member *Member) fleet.Instance {
	lifecycle := member.Lifecycle
	names := []string{id, described.DNSName}
	for _, address := range described.Addresses {
		if address.Is4() {
			names = append(names, HostnameOf(address))
		}
	}
	instance := fleet.Instance{
		ID:          id,
		Name:        id,
		Hostnames:   fleet.ShortNames(names...),
		Addresses:   described.Addresses,
		State:       stateOf(described.State, lifecycle),
		Created:     described.Created,
		Started:     described.Launched,
		Zone:        cmp.Or(described.Zone, member.Zone),
		Size:        described.Type,
		Spot:        described.Spot,
		Weight:      member.Weight,
		Protected:   member.Protected,
		Pooled:      warm(lifecycle),
		Provisioned: described.State == "running" && !strings.Contains(lifecycle, "Pending"),
		Reserve:     lifecycle != "InService" && !strings.HasPrefix(lifecycle, "Pending"),
	}
	if described.StateReason == "Server.SpotInstanceTermination" {
		instance.Cause = fleet.Cause{Known: true, Replacement: spotReclaim}
	}
	return instance
}
