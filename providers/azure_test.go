package providers

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/sim"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// azureScene is a day-old set of three, with a provider that lasts from one survey to the next.
type azureScene struct {
	*sim.World
	t        *testing.T
	set      *sim.Group
	nodes    []*sim.Node
	scope    azure.Scope
	provider *azure.Provider
	reader   *cloud.Reader
	claims   []string
	calls    map[string]int
	failing  string
}

func inAzure(t *testing.T, kind sim.Kind, test func(s *azureScene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &azureScene{World: sim.New(), t: t, calls: map[string]int{}, scope: azure.Scope{ResourceGroupID: sim.ResourceGroupID()}}
		s.set = s.AddGroup(kind, "agents")
		s.nodes = s.Populate(s.set, 3)
		time.Sleep(24 * time.Hour)
		test(s)
	})
}

func (s *azureScene) survey() *identity.Swarm {
	if s.provider == nil {
		link := s.Connect(s.Control)
		link.Intercept = func(call sim.Call, proceed func() error) error {
			if s.Do(func() { s.calls[call.Name]++ }); call.Name == s.failing {
				return sim.Refusal(http.StatusInternalServerError, "Broken")
			}
			return proceed()
		}
		s.provider = azure.New(link.Azure(), s.scope)
		s.reader = cloud.NewReader(s.provider)
	}
	return resolve(s.t, s.World, s.reader, s.claims...)
}

func (s *azureScene) finding(node *sim.Node) string {
	finding := bindingOf(s.survey(), node)
	return fmt.Sprintf("%s: %s", finding.Match, finding.Machine.State)
}

func (s *azureScene) adopted(node *sim.Node) *sim.Node {
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: s.set.SetID(), Instance: node.Machine.ID, VM: node.Machine.Name}.Labels())
	return node
}

func (s *azureScene) dead(node *sim.Node) *sim.Node { s.Kill(node); return node }

func (s *azureScene) named(hostname string) *sim.Node {
	node := s.Join(&sim.Machine{Hostname: hostname})
	s.SetState(node, fleet.NodeDown)
	time.Sleep(time.Hour)
	return node
}

func (s *azureScene) renamed(hostname string) *sim.Node {
	s.nodes[1].Hostname = hostname
	return s.nodes[1]
}

// padded leaves a new VM out of a listing that a surplus VM makes add up.
func (s *azureScene) padded() *sim.Node {
	s.Launch(s.set, 8).Surplus = true
	node := s.Join(s.Launch(s.set, 9))
	node.Machine.Unlisted = true
	return node
}

func (s *azureScene) addUnreadableSet() {
	s.AddGroup(sim.Uniform, "batch").Fault = sim.Refusal(http.StatusForbidden, "AuthorizationFailed")
	s.scope.SetIDs = []string{s.set.SetID(), azure.SetID(sim.ResourceGroupID(), "batch")}
}

// addMissingSet gives a live node that was adopted from a set which Azure does not find.
func (s *azureScene) addMissingSet() *sim.Node {
	set := s.AddGroup(sim.Uniform, "batch")
	node := s.adopted(s.Populate(set, 1)[0])
	node.Labels[fleet.LabelGroup], set.Deleted = set.SetID(), true
	return node
}

type row struct {
	want    string
	arrange func(s *azureScene) *sim.Node
}

func check(t *testing.T, kind sim.Kind, rows map[string]row) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			inAzure(t, kind, func(s *azureScene) {
				if node := r.arrange(s); s.finding(node) != r.want {
					s.t.Errorf("got %q, want %q: %s", s.finding(node), r.want, bindingOf(s.survey(), node).Evidence)
				}
			})
		})
	}
}

const (
	noMatch         = "none: cannot tell"
	presumedGone    = "presumed: gone"
	presumedUnclear = "presumed: cannot tell"
	unread          = noMatch // with its prefix unknown, nothing ties a node to the set; the policy then calls it unknown
	possible        = "possible: cannot tell"
)

func TestUniform(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"computer name":         {"hostname: running", func(s *azureScene) *sim.Node { return s.nodes[0] }},
		"any case, any domain":  {"hostname: running", func(s *azureScene) *sim.Node { return s.renamed("AGENTS000001.internal.example") }},
		"VM name":               {"hostname: running", func(s *azureScene) *sim.Node { return s.renamed("agents_1") }},
		"a name alone":          {possible, func(s *azureScene) *sim.Node { return s.named("agents_1") }},
		"an address and a time": {"address: running", func(s *azureScene) *sim.Node { return s.renamed("pet") }},
		"engine label": {"engine label: running", func(s *azureScene) *sim.Node {
			s.nodes[0].Hostname, s.nodes[0].EngineLabels = "renamed", map[string]string{fleet.LabelInstance: s.nodes[0].Machine.ID}
			return s.nodes[0]
		}},
		"an engine label that fits nothing": {"hostname: running", func(s *azureScene) *sim.Node {
			s.nodes[0].EngineLabels = map[string]string{fleet.LabelInstance: "typo"}
			return s.nodes[0]
		}},
		"deallocated": {"hostname: stopped", func(s *azureScene) *sim.Node {
			s.Stop(s.nodes[0].Machine)
			s.SetState(s.nodes[0], fleet.NodeDown)
			return s.nodes[0]
		}},
		"Ready, though deallocated long ago": {possible, func(s *azureScene) *sim.Node {
			s.Stop(s.nodes[0].Machine)
			time.Sleep(time.Hour)
			return s.nodes[0]
		}},
		"deleting":  {"hostname: terminating", func(s *azureScene) *sim.Node { s.nodes[0].Machine.Deleting = true; return s.nodes[0] }},
		"scaled in": {presumedGone, func(s *azureScene) *sim.Node { return s.dead(s.nodes[0]) }},
		"scaled to zero": {presumedGone, func(s *azureScene) *sim.Node {
			s.dead(s.nodes[1])
			s.dead(s.nodes[2])
			return s.dead(s.nodes[0])
		}},
		"a word that follows the prefix": {noMatch, func(s *azureScene) *sim.Node { return s.named("agentsbackup") }},
		"a recycled name, whose VM has no node yet": {"possible: running", func(s *azureScene) *sim.Node {
			defer s.Launch(s.set, 0)
			return s.dead(s.nodes[0])
		}},
		"and once it has": {presumedGone, func(s *azureScene) *sim.Node {
			s.dead(s.nodes[0])
			s.Join(s.Launch(s.set, 0))
			return s.nodes[0]
		}},
		"the engine's clock is behind": {"hostname: running", func(s *azureScene) *sim.Node {
			s.EngineSkew = -2 * time.Hour
			return s.Join(s.Launch(s.set, 9))
		}},
		"a short listing": {"hostname: running", func(s *azureScene) *sim.Node { s.nodes[0].Machine.Unlisted = true; return s.nodes[0] }},
		"a padded listing of a busy set": {"hostname: running", func(s *azureScene) *sim.Node {
			defer time.Sleep(time.Hour)
			s.set.Busy = true
			return s.padded()
		}},
		"a padded listing, for a new node": {"hostname: running", (*azureScene).padded},
		"the listing fails":                {unread, func(s *azureScene) *sim.Node { s.failing = "SetVMs"; return s.dead(s.nodes[0]) }},
		"the direct read fails": {"adoption: cannot tell", func(s *azureScene) *sim.Node {
			s.failing, s.set.Busy = "VM", true
			return s.dead(s.adopted(s.nodes[0]))
		}},
		"discovery fails": {unread, func(s *azureScene) *sim.Node { s.failing = "Sets"; return s.dead(s.nodes[0]) }},
		"a mistyped set": {noMatch, func(s *azureScene) *sim.Node {
			s.scope.SetIDs = []string{s.set.SetID() + "s"}
			return s.dead(s.nodes[0])
		}},
	})
}

func TestSetsThatMayShareNames(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"an unread set may have any prefix": {presumedUnclear, func(s *azureScene) *sim.Node { s.addUnreadableSet(); return s.dead(s.nodes[0]) }},
		"so it may hold the namesake of a node behind NAT": {possible, func(s *azureScene) *sim.Node {
			s.addUnreadableSet()
			s.nodes[0].Addr = netip.MustParseAddr("192.0.2.1")
			return s.nodes[0]
		}},
		"but not of one that has its VM's address": {"hostname: running", func(s *azureScene) *sim.Node {
			s.addUnreadableSet()
			return s.Join(s.Launch(s.set, 9))
		}},
		"one that is not found has no VM to hold the address": {presumedGone, func(s *azureScene) *sim.Node { s.addMissingSet(); return s.dead(s.nodes[0]) }},
		"an adopted node is not in doubt":                     {"adoption: gone", func(s *azureScene) *sim.Node { s.addUnreadableSet(); return s.dead(s.adopted(s.nodes[0])) }},
		"of two sets that have the name, the address chooses": {"hostname: running", func(s *azureScene) *sim.Node {
			other := s.AddGroup(sim.Uniform, "batch")
			other.Prefix = s.set.Prefix
			return s.Join(s.Launch(other, 0))
		}},
	})
}

func TestAdoptedNodes(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"renamed":   {"adoption: running", func(s *azureScene) *sim.Node { s.nodes[0].Hostname = "other"; return s.adopted(s.nodes[0]) }},
		"scaled in": {"adoption: gone", func(s *azureScene) *sim.Node { return s.dead(s.adopted(s.nodes[0])) }},
		"its name has a new vmId, and no node yet": {"possible: running", func(s *azureScene) *sim.Node {
			defer s.Launch(s.set, 0)
			s.set.Busy = true
			return s.dead(s.adopted(s.nodes[0]))
		}},
		"unlisted": {"adoption: running", func(s *azureScene) *sim.Node { s.nodes[0].Machine.Unlisted = true; return s.adopted(s.nodes[0]) }},
		"with no VM label, a set at rest still proves it": {"adoption: gone", func(s *azureScene) *sim.Node {
			delete(s.adopted(s.nodes[0]).Labels, fleet.LabelVM)
			return s.dead(s.nodes[0])
		}},
		"but a busy set proves nothing": {"adoption: cannot tell", func(s *azureScene) *sim.Node {
			delete(s.adopted(s.nodes[0]).Labels, fleet.LabelVM)
			s.set.Busy, s.nodes[0].Hostname = true, "other"
			return s.dead(s.nodes[0])
		}},
		"discovery fails, and its set is read by name": {"adoption: gone", func(s *azureScene) *sim.Node { s.failing = "Sets"; return s.dead(s.adopted(s.nodes[0])) }},
		"its set is gone": {"adoption: gone", func(s *azureScene) *sim.Node { s.set.Deleted = true; return s.dead(s.adopted(s.nodes[0])) }},
		"its set is unreadable": {"adoption: cannot tell", func(s *azureScene) *sim.Node {
			s.set.Fault = sim.Refusal(http.StatusNotFound, "SubscriptionNotFound")
			return s.dead(s.adopted(s.nodes[0]))
		}},
		"from a namesake in another subscription": {noMatch, func(s *azureScene) *sim.Node {
			node := s.adopted(s.named("elsewhere"))
			node.Labels[fleet.LabelInstance], node.Labels[fleet.LabelGroup] = "vm", azure.SetID(azure.ResourceGroupID("other", sim.ResourceGroup), "agents")
			return node
		}},
	})
}

func TestFlexible(t *testing.T) {
	claimed := func(s *azureScene, node *sim.Node) *sim.Node { s.claims = []string{"*"}; return node }
	check(t, sim.Flexible, map[string]row{
		"a member":             {"hostname: running", func(s *azureScene) *sim.Node { return s.nodes[0] }},
		"its name is no proof": {noMatch, func(s *azureScene) *sim.Node { return s.dead(s.nodes[0]) }},
		"a claim is":           {presumedGone, func(s *azureScene) *sim.Node { return claimed(s, s.dead(s.nodes[0])) }},
		"in a busy set too":    {presumedGone, func(s *azureScene) *sim.Node { s.set.Busy = true; return claimed(s, s.dead(s.nodes[0])) }},
		"beside a standby pool": {presumedGone, func(s *azureScene) *sim.Node {
			s.nodes[1].Machine.Standby = true
			return claimed(s, s.dead(s.nodes[0]))
		}},
		"not for a new VM that is not listed": {"hostname: running", func(s *azureScene) *sim.Node { return claimed(s, s.padded()) }},
		"not for a node with no address":      {presumedUnclear, func(s *azureScene) *sim.Node { return claimed(s, s.named("ip-10-0-0-7")) }},
		"a class that is negated as in a shell": {noMatch, func(s *azureScene) *sim.Node {
			s.claims = []string{"[!d]*"}
			return s.named("db1")
		}},

		"claimed and detached": {"hostname: running", func(s *azureScene) *sim.Node { s.nodes[0].Machine.Detached = true; return claimed(s, s.nodes[0]) }},
		"adopted and detached": {"adoption: running", func(s *azureScene) *sim.Node { s.nodes[0].Machine.Detached = true; return s.adopted(s.nodes[0]) }},
		"adopted and deleted":  {"adoption: gone", func(s *azureScene) *sim.Node { return s.dead(s.adopted(s.nodes[0])) }},
	})
}

func TestClaimedNodeIsSoughtBesideAUniformSet(t *testing.T) {
	for _, name := range []string{"pet", "agents_7"} {
		inAzure(t, sim.Uniform, func(s *azureScene) {
			deleted := s.AddGroup(sim.Flexible, "batch")
			deleted.Subnet = s.set.Subnet
			node := s.Join(s.Launch(deleted, 7))
			node.Machine.Name, node.Machine.Detached, deleted.Deleted = name, true, true
			s.SetState(node, fleet.NodeDown)
			s.claims = []string{node.Hostname}
			time.Sleep(time.Hour)
			if finding := bindingOf(s.survey(), node); finding.Machine.ID != node.Machine.ID || len(finding.Groups) > 0 {
				s.t.Errorf("its VM %s exists, in no set, yet the finding is %+v", name, finding)
			}
		})
	}
}

func TestASetThatIsNamedTwiceIsOneGroup(t *testing.T) {
	inAzure(t, sim.Uniform, func(s *azureScene) {
		s.scope.SetIDs = []string{s.set.SetID(), strings.ToUpper(s.set.SetID())}
		if groups := s.survey().Groups; len(groups) != 1 {
			s.t.Errorf("%+v", groups)
		}
	})
}

func TestCallsDoNotGrowWithNodes(t *testing.T) {
	inAzure(t, sim.Uniform, func(s *azureScene) {
		for number := 10; number < 500; number++ {
			s.dead(s.adopted(s.Join(s.Launch(s.set, number))))
		}
		for range 3 {
			s.survey()
			time.Sleep(time.Minute)
		}
		if s.calls["VM"] != 490 {
			s.t.Errorf("490 new nodes' VMs took %d direct reads in three surveys", s.calls["VM"])
		}
		time.Sleep(time.Hour)
		s.provider, s.calls = nil, map[string]int{}
		if s.survey(); fmt.Sprint(s.calls) != "map[Interfaces:1 Network:2 SetVMs:1 Sets:1]" {
			s.t.Errorf("a settled set took %v", s.calls)
		}
	})
}

func TestNotFoundIsNotTrustedForLongInABusySet(t *testing.T) {
	inAzure(t, sim.Uniform, func(s *azureScene) {
		s.set.Busy = true
		s.finding(s.dead(s.nodes[0]))
		s.Launch(s.set, 0).Unlisted = true
		time.Sleep(time.Minute)
		if finding := bindingOf(s.survey(), s.nodes[0]); finding.Machine.State != fleet.Running {
			s.t.Errorf("the VM that took its name was missed: %+v", finding)
		}
	})
}

func TestWritesSpareAVMThatTookTheName(t *testing.T) {
	inAzure(t, sim.Uniform, func(s *azureScene) {
		old := bindingOf(s.survey(), s.nodes[1]).Machine
		s.dead(s.nodes[1])
		newer := s.Launch(s.set, 1)
		if s.provider.Delete(s.t.Context(), old) == nil || s.provider.Repair(s.t.Context(), old) == nil || newer.Deleting || newer.Repairs > 0 {
			s.t.Errorf("it wrote to %+v", newer)
		}
	})
}

func TestClaimedNodeIsInDoubtWhileAStoppedVMCouldBeItsOwn(t *testing.T) {
	inAzure(t, sim.Flexible, func(s *azureScene) {
		node := s.nodes[0]
		node.Hostname, node.State, node.Machine.Power, s.claims = "renamed", fleet.NodeDown, sim.Stopped, []string{"*"}
		node.Addr = netip.MustParseAddr("10.1.9.9") // that of a gateway which has gone
		if b := bindingOf(s.survey(), node); b.Machine.State != fleet.CannotTell || !strings.Contains(b.Evidence, node.Machine.Name) {
			s.t.Errorf("%+v", b)
		}
	})
}
