package providers

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/aws"
)

// awsScene is a day-old group of three, in 10.1.0.0/16. The subject is the node that a case is about.
type awsScene struct {
	*sim.World
	group   *sim.Group
	subject *sim.Node
	scope   aws.Scope
	claims  []string
	failing string
}

func (s *awsScene) adopt() {
	s.subject.Spec = s.subject.WithLabels(fleet.Adoption{Owner: "default", Group: aws.GroupID(sim.Account, sim.Region, "workers"), Instance: s.subject.Machine.ID}.Labels())
}

// vanish terminates the subject's instance so long ago that EC2 has forgotten it.
func (s *awsScene) vanish() {
	s.Kill(s.subject)
	s.Forget(s.subject.Machine)
}

func (s *awsScene) unlistedNewcomer() {
	s.subject = s.Join(s.Launch(s.group, 9))
	s.subject.Machine.Unlisted = true
}

func (s *awsScene) connectsFrom(address string) { s.subject.Addr = netip.MustParseAddr(address) }

func TestAWS(t *testing.T) {
	for name, c := range map[string]struct {
		want    string
		arrange func(s *awsScene)
	}{
		"private DNS name": {"hostname: running", func(s *awsScene) { s.subject.Hostname += ".ec2.internal" }},
		"instance id":      {"hostname: running", func(s *awsScene) { s.subject.Hostname = s.subject.Machine.ID }},
		"address":          {"address: running", func(s *awsScene) { s.subject.Hostname = "renamed" }},
		"a manager's raft address": {"address: running", func(s *awsScene) {
			s.Promote(s.subject)
			s.subject.Hostname, s.subject.Addr = "renamed", netip.IPv4Unspecified()
		}},
		"an address that Ready nodes share": {possible, func(s *awsScene) { s.subject.Hostname = "renamed"; s.Join(s.subject.Machine) }},
		"a name that fits two machines": {possible, func(s *awsScene) {
			s.Launch(s.group, 0)
			s.subject = s.Join(s.subject.Machine)
		}},
		"the engine's clock is behind": {"hostname: running", func(s *awsScene) { s.EngineSkew = -time.Hour; s.subject = s.Join(s.Launch(s.group, 9)) }},

		"terminated":                     {presumedGone, func(s *awsScene) { s.Kill(s.subject) }},
		"forgotten":                      {presumedGone, (*awsScene).vanish},
		"a recycled address":             {presumedGone, func(s *awsScene) { s.vanish(); s.Join(s.Launch(s.group, 0)) }},
		"whose instance has no node yet": {"possible: running", func(s *awsScene) { s.vanish(); s.Launch(s.group, 0) }},
		"on standby":                     {"hostname: running", func(s *awsScene) { s.subject.Machine.Lifecycle = "Standby" }},
		"detached":                       {"hostname: running", func(s *awsScene) { s.subject.Machine.Detached = true }},
		"in a warm pool":                 {"hostname: stopped", func(s *awsScene) { s.subject.Machine.Lifecycle, s.subject.State = "Warmed:Running", fleet.NodeDown }},
		"too new for EC2":                {presumedUnclear, func(s *awsScene) { s.unlistedNewcomer(); s.subject.Machine.Detached = true }},
		"a member that EC2 denies":       {presumedUnclear, func(s *awsScene) { s.unlistedNewcomer(); time.Sleep(time.Hour) }},
		"EC2 fails":                      {unread, func(s *awsScene) { s.vanish(); s.failing = "Instances" }},
		"the subnets fail":               {unread, func(s *awsScene) { s.vanish(); s.failing = "Subnets" }},
		"beside a mistyped group":        {presumedGone, func(s *awsScene) { s.vanish(); s.scope.Names = append(s.scope.Names, "typo") }},
		"tags that fit no group":         {noMatch, func(s *awsScene) { s.vanish(); s.scope.Names, s.scope.Tags = nil, map[string]string{"a": "b"} }},

		"a subnet of another account": {presumedUnclear, func(s *awsScene) { s.vanish(); s.group.SubnetOwner = "999" }},
		"even if it is claimed":       {presumedUnclear, func(s *awsScene) { s.vanish(); s.group.SubnetOwner, s.claims = "999", []string{"ip-*"} }},
		"a group defined by zones":    {presumedGone, func(s *awsScene) { s.vanish(); s.group.ByZones = true }},
		"on standby, and EC2 leaves it out": {"adoption: cannot tell", func(s *awsScene) {
			s.adopt()
			s.subject.Machine.Lifecycle, s.subject.Machine.Unlisted = "Standby", true
		}},
		"the hostname of a stopped image source": {"address: running", func(s *awsScene) {
			source := s.Launch(s.group, 8)
			s.Stop(source)
			time.Sleep(time.Hour)
			s.subject = s.Join(s.Launch(s.group, 9))
			s.subject.Hostname = source.Hostname
		}},
		"the same, during an election": {"address: running", func(s *awsScene) {
			source := s.Launch(s.group, 8)
			s.Stop(source)
			time.Sleep(time.Hour)
			s.subject = s.Join(s.Launch(s.group, 9))
			s.subject.Hostname, s.subject.State = source.Hostname, fleet.NodeUnknown
		}},
		"a balancer in another group's subnet": {presumedUnclear, func(s *awsScene) {
			s.Launch(s.group, 9).Unlisted = true
			s.AddGroup(sim.AutoScaling, "others")
			s.subject.Hostname, s.claims, s.scope.Names = "pet", []string{"pet"}, []string{"workers", "others"}
			s.connectsFrom("10.2.9.9")
		}},
		"outside the subnets":      {noMatch, func(s *awsScene) { s.vanish(); s.connectsFrom("192.168.0.1") }},
		"another network, by NAT":  {noMatch, func(s *awsScene) { s.vanish(); s.subject.Hostname = "ip-192-168-0-1" }},
		"a name of its own":        {noMatch, func(s *awsScene) { s.vanish(); s.subject.Hostname = "db1" }},
		"claimed":                  {presumedGone, func(s *awsScene) { s.vanish(); s.subject.Hostname, s.claims = "EC2AMAZ-1", []string{"ec2amaz-*"} }},
		"claimed, outside them":    {presumedUnclear, func(s *awsScene) { s.vanish(); s.claims = []string{"*"}; s.connectsFrom("192.168.0.1") }},
		"claimed, with no address": {presumedUnclear, func(s *awsScene) { s.vanish(); s.claims = []string{"*"}; s.connectsFrom("0.0.0.0") }},
		"adopted, and scaled in":   {"adoption: gone", func(s *awsScene) { s.adopt(); s.Kill(s.subject) }},
		"adopted, and replaced":    {"adoption: gone, replaced", func(s *awsScene) { s.adopt(); s.Kill(s.subject); s.Destroy(s.subject.Machine, sim.CauseHealth) }},
		"named after an instance that is shutting down": {"hostname: terminating", func(s *awsScene) {
			s.subject.Hostname, s.subject.Machine.Detached, s.subject.Machine.Deleting = s.subject.Machine.ID, true, true
		}},
		"a spot instance that was taken back": {"adoption: gone, replaced", func(s *awsScene) { s.adopt(); s.subject.Machine.Spot = sim.Interrupted; s.Kill(s.subject) }},
		"beside a group that is not found, though it has a live node": {presumedGone, func(s *awsScene) {
			missing := s.AddGroup(sim.AutoScaling, "others")
			live := s.Populate(missing, 1)[0]
			live.Spec = live.WithLabels(fleet.Adoption{Owner: "default", Group: aws.GroupID(sim.Account, sim.Region, "others"), Instance: live.Machine.ID}.Labels())
			s.vanish()
			s.group.Tags, missing.Deleted = map[string]string{"a": "b"}, true
			s.scope.Names, s.scope.Tags = nil, s.group.Tags
		}},
		"its cause cannot be read":   {"adoption: gone", func(s *awsScene) { s.adopt(); s.Destroy(s.subject.Machine, sim.CauseHealth); s.failing = "Activities" }},
		"adopted, and forgotten":     {"adoption: gone", func(s *awsScene) { s.adopt(); s.vanish() }},
		"adopted, and detached":      {"adoption: running", func(s *awsScene) { s.adopt(); s.subject.Machine.Detached = true }},
		"adopted, and EC2 denies it": {"adoption: cannot tell", func(s *awsScene) { s.adopt(); s.subject.Machine.Unlisted = true }},
		"adopted, and too new":       {"adoption: cannot tell", func(s *awsScene) { s.unlistedNewcomer(); s.adopt(); s.subject.Machine.Detached = true }},
		"adopted, and EC2 fails":     {"adoption: cannot tell", func(s *awsScene) { s.adopt(); s.vanish(); s.failing = "Instances" }},
		"claimed, and detached from a group since deleted": {presumedUnclear, func(s *awsScene) {
			detached := s.Join(s.Launch(s.group, 9))
			s.adopt()
			s.subject, detached.Hostname, detached.Machine.Detached, s.group.Deleted = detached, "pet", true, true
			s.scope.Names, s.scope.Tags, s.claims = []string{"others"}, map[string]string{"a": "b"}, []string{"pet"}
			s.AddGroup(sim.AutoScaling, "others")
			detached.Machine.Unlisted = true // as in a VPC that no group is left in
		}},
		"adopted in another account": {presumedGone, func(s *awsScene) {
			s.adopt()
			s.vanish()
			s.subject.Labels[fleet.LabelGroup] = aws.GroupID("999", sim.Region, "workers")
		}},
		"adopted in another region": {presumedGone, func(s *awsScene) {
			s.adopt()
			s.vanish()
			s.subject.Labels[fleet.LabelGroup] = aws.GroupID(sim.Account, "us-east-1", "workers")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &awsScene{World: sim.New(), scope: aws.Scope{Region: sim.Region, Names: []string{"workers"}}}
				s.group = s.AddGroup(sim.AutoScaling, "workers")
				s.subject = s.Populate(s.group, 3)[0]
				time.Sleep(24 * time.Hour)
				c.arrange(s)

				link := s.Connect(s.Control)
				link.Intercept = func(call sim.Call, proceed func() error) error {
					if call.Name == s.failing {
						return sim.Refusal(http.StatusInternalServerError, "Broken")
					}
					return proceed()
				}
				finding := bindingOf(resolve(t, s.World, cloud.NewReader(aws.New(link.AWS(), s.scope)), s.claims...), s.subject)
				if got := fmt.Sprintf("%s: %s%s", finding.Match, finding.Machine.State, map[bool]string{true: ", replaced"}[finding.Machine.Cause.Replacement != ""]); got != c.want {
					t.Errorf("got %q, want %q: %s", got, c.want, finding.Evidence)
				}
			})
		})
	}
}
