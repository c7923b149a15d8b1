package azure_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud/azure"
	"github.com/nodekeeper/nodekeeper/internal/identity"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// scene is a day-old set of three, with a provider that lasts from one survey to the next.
type scene struct {
	*sim.World
	t        *testing.T
	set      *sim.Group
	nodes    []*sim.Node
	scope    azure.Scope
	provider *azure.Provider
	calls    map[string]int
	failing  string
}

func inScene(t *testing.T, kind sim.Kind, test func(s *scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{World: sim.New(), t: t, calls: map[string]int{}, scope: azure.Scope{ResourceGroupID: sim.ResourceGroupID()}}
		s.set = s.AddGroup(kind, "agents")
		s.nodes = s.Populate(s.set, 3)
		time.Sleep(24 * time.Hour)
		test(s)
	})
}

func (s *scene) survey() fleet.Survey {
	if s.provider == nil {
		link := s.Connect(s.Control)
		link.Intercept = func(call sim.Call, proceed func() error) error {
			if s.Do(func() { s.calls[call.Name]++ }); call.Name == s.failing {
				return sim.Refusal(http.StatusInternalServerError, "Broken")
			}
			return proceed()
		}
		s.provider = azure.New(link.Azure(), s.scope)
	}
	nodes, _ := s.Connect(s.Control).Nodes(s.t.Context())
	return s.provider.Survey(s.t.Context(), nodes, func() time.Time { return time.Now().Add(s.EngineSkew) })
}

func (s *scene) finding(node *sim.Node) string {
	finding := s.survey().Findings[node.ID]
	return fmt.Sprintf("%s: %s", finding.Match, finding.Machine.State)
}

func (s *scene) adopted(node *sim.Node) *sim.Node {
	node.Spec = node.WithLabels(fleet.Adoption{Owner: "default", Group: s.set.SetID(), Instance: node.Machine.ID, VM: node.Machine.Name}.Labels())
	return node
}

func (s *scene) dead(node *sim.Node) *sim.Node { s.Kill(node); return node }

func (s *scene) named(hostname string) *sim.Node {
	node := s.Join(&sim.Machine{Hostname: hostname})
	s.SetState(node, fleet.NodeDown)
	time.Sleep(time.Hour)
	return node
}

// padded leaves a new VM out of a listing that a surplus VM makes add up.
func (s *scene) padded() *sim.Node {
	s.Launch(s.set, 8).Surplus = true
	node := s.Join(s.Launch(s.set, 9))
	node.Machine.Unlisted = true
	return node
}

func (s *scene) addUnreadableSet() {
	s.AddGroup(sim.Uniform, "batch").Fault = sim.Refusal(http.StatusForbidden, "AuthorizationFailed")
	s.scope.SetIDs = []string{s.set.SetID(), azure.SetID(sim.ResourceGroupID(), "batch")}
}

// addMissingSet gives a live node that was adopted from a set which Azure does not find.
func (s *scene) addMissingSet() *sim.Node {
	set := s.AddGroup(sim.Uniform, "batch")
	node := s.adopted(s.Populate(set, 1)[0])
	node.Labels[fleet.LabelGroup], set.Deleted = set.SetID(), true
	return node
}

type row struct {
	want    string
	arrange func(s *scene) *sim.Node
}

func check(t *testing.T, kind sim.Kind, rows map[string]row) {
	t.Helper()
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			inScene(t, kind, func(s *scene) {
				if node := r.arrange(s); s.finding(node) != r.want {
					s.t.Errorf("got %q, want %q: %s", s.finding(node), r.want, s.survey().Findings[node.ID].Evidence)
				}
			})
		})
	}
}

const (
	noMatch         = "none: cannot tell"
	presumedGone    = "presumed: gone"
	presumedUnclear = "presumed: cannot tell"
)

func TestUniform(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"computer name":        {"hostname: running", func(s *scene) *sim.Node { return s.nodes[0] }},
		"any case, any domain": {"hostname: running", func(s *scene) *sim.Node { return s.named("AGENTS000001.internal.example") }},
		"VM name":              {"hostname: running", func(s *scene) *sim.Node { return s.named("agents_1") }},
		"engine label": {"engine label: running", func(s *scene) *sim.Node {
			s.nodes[0].Hostname, s.nodes[0].EngineLabels = "renamed", map[string]string{fleet.LabelInstance: s.nodes[0].Machine.ID}
			return s.nodes[0]
		}},
		"an engine label that fits nothing": {"hostname: running", func(s *scene) *sim.Node {
			s.nodes[0].EngineLabels = map[string]string{fleet.LabelInstance: "typo"}
			return s.nodes[0]
		}},
		"deallocated": {"hostname: stopped", func(s *scene) *sim.Node { s.Stop(s.nodes[0].Machine); return s.nodes[0] }},
		"Ready, though deallocated long ago": {"hostname: cannot tell", func(s *scene) *sim.Node {
			s.Stop(s.nodes[0].Machine)
			time.Sleep(time.Hour)
			return s.nodes[0]
		}},
		"deleting":  {"hostname: terminating", func(s *scene) *sim.Node { s.nodes[0].Machine.Deleting = true; return s.nodes[0] }},
		"scaled in": {presumedGone, func(s *scene) *sim.Node { return s.dead(s.nodes[0]) }},
		"scaled to zero": {presumedGone, func(s *scene) *sim.Node {
			s.dead(s.nodes[1])
			s.dead(s.nodes[2])
			return s.dead(s.nodes[0])
		}},
		"a word that follows the prefix": {noMatch, func(s *scene) *sim.Node { return s.named("agentsbackup") }},
		"a recycled name": {presumedGone, func(s *scene) *sim.Node {
			defer s.Launch(s.set, 0)
			return s.dead(s.nodes[0])
		}},
		"the engine's clock is behind": {"hostname: running", func(s *scene) *sim.Node {
			s.EngineSkew = -2 * time.Hour
			return s.Join(s.Launch(s.set, 9))
		}},
		"a short listing": {"hostname: running", func(s *scene) *sim.Node { s.nodes[0].Machine.Unlisted = true; return s.nodes[0] }},
		"a padded listing of a busy set": {"hostname: running", func(s *scene) *sim.Node {
			defer time.Sleep(time.Hour)
			s.set.Busy = true
			return s.padded()
		}},
		"a padded listing, for a new node": {"hostname: running", (*scene).padded},
		"the listing fails":                {presumedUnclear, func(s *scene) *sim.Node { s.failing = "SetVMs"; return s.dead(s.nodes[0]) }},
		"the direct read fails":            {presumedUnclear, func(s *scene) *sim.Node { s.failing, s.set.Busy = "VM", true; return s.dead(s.nodes[0]) }},
		"discovery fails":                  {presumedUnclear, func(s *scene) *sim.Node { s.failing = "Sets"; return s.dead(s.nodes[0]) }},
		"a mistyped set": {presumedUnclear, func(s *scene) *sim.Node {
			s.scope.SetIDs = []string{s.set.SetID() + "s"}
			return s.dead(s.nodes[0])
		}},
	})
}

func TestSetsThatMayShareNames(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"an unread set may have any prefix": {presumedUnclear, func(s *scene) *sim.Node { s.addUnreadableSet(); return s.dead(s.nodes[0]) }},
		"so it may hold a namesake":         {"hostname: cannot tell", func(s *scene) *sim.Node { s.addUnreadableSet(); return s.nodes[0] }},
		"even of a node that has just joined": {"hostname: cannot tell", func(s *scene) *sim.Node {
			s.addUnreadableSet()
			return s.Join(s.nodes[0].Machine)
		}},
		"but not of one that came up with its VM": {"hostname: running", func(s *scene) *sim.Node {
			s.addUnreadableSet()
			return s.Join(s.Launch(s.set, 9))
		}},
		"so may one that is not found, though it has a live node": {presumedUnclear, func(s *scene) *sim.Node { s.addMissingSet(); return s.dead(s.nodes[0]) }},
		"but not once that node is Down":                          {presumedGone, func(s *scene) *sim.Node { s.dead(s.addMissingSet()); return s.dead(s.nodes[0]) }},
		"an adopted node is not in doubt":                         {"adoption: gone", func(s *scene) *sim.Node { s.addUnreadableSet(); return s.dead(s.adopted(s.nodes[0])) }},
		"two sets have the name": {"hostname: cannot tell", func(s *scene) *sim.Node {
			other := s.AddGroup(sim.Uniform, "batch")
			other.Prefix = s.set.Prefix
			return s.Join(s.Launch(other, 0))
		}},
	})
}

func TestMatchByNameListsEachSetThatGivesThatName(t *testing.T) {
	inScene(t, sim.Uniform, func(s *scene) {
		other := s.AddGroup(sim.Uniform, "batch")
		other.Prefix = s.set.Prefix
		want := []string{strings.ToLower(s.set.SetID()), strings.ToLower(other.SetID())}
		if finding := s.survey().Findings[s.nodes[0].ID]; finding.Machine.ID != s.nodes[0].Machine.ID || !slices.Equal(finding.Groups, want) {
			s.t.Errorf("got %+v, want its own machine, and the groups %q", finding, want)
		}
	})
}

func TestAdoptedNodes(t *testing.T) {
	check(t, sim.Uniform, map[string]row{
		"renamed":   {"adoption: running", func(s *scene) *sim.Node { s.nodes[0].Hostname = "other"; return s.adopted(s.nodes[0]) }},
		"scaled in": {"adoption: gone", func(s *scene) *sim.Node { return s.dead(s.adopted(s.nodes[0])) }},
		"its name has a new vmId": {"adoption: gone", func(s *scene) *sim.Node {
			defer s.Launch(s.set, 0)
			s.set.Busy = true
			return s.dead(s.adopted(s.nodes[0]))
		}},
		"unlisted": {"adoption: running", func(s *scene) *sim.Node { s.nodes[0].Machine.Unlisted = true; return s.adopted(s.nodes[0]) }},
		"with no VM label, its hostname finds its VM": {"adoption: gone", func(s *scene) *sim.Node {
			delete(s.adopted(s.nodes[0]).Labels, fleet.LabelVM)
			s.set.Busy = true
			return s.dead(s.nodes[0])
		}},
		"with neither, a busy set proves nothing": {"adoption: cannot tell", func(s *scene) *sim.Node {
			delete(s.adopted(s.nodes[0]).Labels, fleet.LabelVM)
			s.set.Busy, s.nodes[0].Hostname = true, "other"
			return s.dead(s.nodes[0])
		}},
		"discovery fails": {"adoption: cannot tell", func(s *scene) *sim.Node { s.failing = "Sets"; return s.dead(s.adopted(s.nodes[0])) }},
		"its set is gone": {"adoption: gone", func(s *scene) *sim.Node { s.set.Deleted = true; return s.dead(s.adopted(s.nodes[0])) }},
		"its set is unreadable": {"adoption: cannot tell", func(s *scene) *sim.Node {
			s.set.Fault = sim.Refusal(http.StatusNotFound, "SubscriptionNotFound")
			return s.dead(s.adopted(s.nodes[0]))
		}},
		"from a namesake in another subscription": {noMatch, func(s *scene) *sim.Node {
			node := s.adopted(s.named("elsewhere"))
			node.Labels[fleet.LabelInstance], node.Labels[fleet.LabelGroup] = "vm", azure.SetID(azure.ResourceGroupID("other", sim.ResourceGroup), "agents")
			return node
		}},
	})
}

func TestFlexible(t *testing.T) {
	claimed := func(s *scene, node *sim.Node) *sim.Node { s.scope.Claims = []string{"*"}; return node }
	check(t, sim.Flexible, map[string]row{
		"a member":              {"hostname: running", func(s *scene) *sim.Node { return s.nodes[0] }},
		"its name is no proof":  {noMatch, func(s *scene) *sim.Node { return s.dead(s.nodes[0]) }},
		"a claim is":            {presumedGone, func(s *scene) *sim.Node { return claimed(s, s.dead(s.nodes[0])) }},
		"not in a busy set":     {presumedUnclear, func(s *scene) *sim.Node { s.set.Busy = true; return claimed(s, s.dead(s.nodes[0])) }},
		"beside a standby pool": {presumedGone, func(s *scene) *sim.Node { s.nodes[1].Machine.Standby = true; return claimed(s, s.dead(s.nodes[0])) }},
		"not for a new node":    {presumedUnclear, func(s *scene) *sim.Node { return claimed(s, s.padded()) }},
		"not for an EC2 name":   {noMatch, func(s *scene) *sim.Node { return claimed(s, s.named("ip-10-0-0-7")) }},
		"a class that is negated as in a shell": {noMatch, func(s *scene) *sim.Node {
			s.scope.Claims = []string{"[!d]*"}
			return s.named("db1")
		}},

		"claimed and detached": {"hostname: present", func(s *scene) *sim.Node { s.nodes[0].Machine.Detached = true; return claimed(s, s.nodes[0]) }},
		"adopted and detached": {"adoption: running", func(s *scene) *sim.Node { s.nodes[0].Machine.Detached = true; return s.adopted(s.nodes[0]) }},
		"adopted and deleted":  {"adoption: gone", func(s *scene) *sim.Node { return s.dead(s.adopted(s.nodes[0])) }},
	})
}

func TestClaimedNodeIsSoughtBesideAUniformSet(t *testing.T) {
	for _, name := range []string{"pet", "agents_7"} {
		inScene(t, sim.Uniform, func(s *scene) {
			deleted := s.AddGroup(sim.Flexible, "batch")
			node := s.Populate(deleted, 1)[0]
			node.Machine.Name, node.Machine.Detached, deleted.Deleted = name, true, true
			s.SetState(node, fleet.NodeDown)
			s.scope.Claims = []string{node.Hostname}
			time.Sleep(time.Hour)
			if finding := s.survey().Findings[node.ID]; finding.Machine.ID != node.Machine.ID || len(finding.Groups) > 0 {
				s.t.Errorf("its VM %s exists, in no set, yet the finding is %+v", name, finding)
			}
			if s.SetState(node, fleet.NodeReady); s.finding(node) != presumedGone {
				s.t.Errorf("once Ready it must still speak against the claim, yet the finding is %q", s.finding(node))
			}
		})
	}
}

func TestASetThatIsNamedTwiceIsOneGroup(t *testing.T) {
	inScene(t, sim.Uniform, func(s *scene) {
		s.scope.SetIDs = []string{s.set.SetID(), strings.ToUpper(s.set.SetID())}
		if groups := s.survey().Groups; len(groups) != 1 {
			s.t.Errorf("%+v", groups)
		}
	})
}

func TestCallsDoNotGrowWithNodes(t *testing.T) {
	inScene(t, sim.Uniform, func(s *scene) {
		for number := 10; number < 500; number++ {
			s.dead(s.Join(s.Launch(s.set, number)))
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
		if s.survey(); fmt.Sprint(s.calls) != "map[SetVMs:1 Sets:1]" {
			s.t.Errorf("a settled set took %v", s.calls)
		}
	})
}

func TestNotFoundIsNotTrustedForLongInABusySet(t *testing.T) {
	inScene(t, sim.Uniform, func(s *scene) {
		s.set.Busy = true
		s.finding(s.dead(s.nodes[0]))
		s.Launch(s.set, 0).Unlisted = true
		time.Sleep(time.Minute)
		if finding := s.survey().Findings[s.nodes[0].ID]; len(finding.Lookalikes) != 1 {
			s.t.Errorf("the VM that took its name was missed: %+v", finding)
		}
	})
}

func TestWritesSpareAVMThatTookTheName(t *testing.T) {
	inScene(t, sim.Uniform, func(s *scene) {
		old := s.survey().Findings[s.dead(s.nodes[1]).ID].Machine
		old.ID, old.Ref = s.nodes[1].Machine.ID, s.set.SetID()+"/virtualMachines/1"
		newer := s.Launch(s.set, 1)
		if s.provider.Delete(s.t.Context(), old) == nil || s.provider.Repair(s.t.Context(), old) == nil || newer.Deleting || newer.Repairs > 0 {
			s.t.Errorf("it wrote to %+v", newer)
		}
	})
}

func TestClaimedNodeIsInDoubtWhileAStoppedVMCouldBeItsOwn(t *testing.T) {
	inScene(t, sim.Flexible, func(s *scene) {
		node := s.nodes[0]
		node.Hostname, node.State, node.Machine.Power, s.scope.Claims = "renamed", fleet.NodeDown, sim.Stopped, []string{"*"}
		nodes := []fleet.Node{node.Node, s.nodes[1].Node, s.nodes[2].Node}
		if b := identity.Resolve(nodes, []fleet.Survey{s.survey()}, identity.Clock{Now: time.Now()}).Bindings[0]; b.Machine.State != fleet.CannotTell || !strings.Contains(b.Evidence, node.Machine.Name) {
			s.t.Errorf("%+v", b)
		}
	})
}
