package policy

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func (s *scene) tagged(labels map[string]string) *scene {
	s.settings.CloudLabels, s.group.Labels = true, labels
	return s
}

// written takes the node's next step, and gives its labels.
func (s *scene) written(n *subject) map[string]string {
	n.Spec = *cmp.Or(s.decide(n).Spec, &n.Spec)
	return n.Labels
}

func expectLabels(t *testing.T, when string, got map[string]string, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if got[key] != value {
			t.Errorf("%s, %s is %q and not %q", when, key, got[key], value)
		}
	}
}

func TestLabelsFollowTheCloudButNotOverAnOperator(t *testing.T) {
	s := newScene().tagged(map[string]string{"tier": "web", "disk": "ssd", "old": "yes", "NodeKeeper.ignore": "true"})
	n := s.node().label("disk", "ssd")
	n.machine.Zone, n.machine.Size = "eu-west-1a", "m7i.large"
	expectLabels(t, "at its adoption", s.written(n), map[string]string{
		fleet.LabelPool: "agents", fleet.LabelZone: "eu-west-1a", fleet.LabelSize: "m7i.large", fleet.LabelSpot: "false", "tier": "web", "NodeKeeper.ignore": "",
	})
	if v := s.decide(n); v.Step != NoStep {
		t.Errorf("it is written again: %s", v.Reason)
	}
	s.group.Labels, s.group.Err = nil, fleet.ErrRefused
	expectLabels(t, "while the group is unread", s.written(n), map[string]string{"tier": "web", "old": "yes"})

	s.group.Labels, s.group.Err, n.machine.Size = map[string]string{"tier": "api", "disk": "hdd"}, nil, ""
	n.label(fleet.LabelPool, "mine")
	expectLabels(t, "after a change", s.written(n), map[string]string{"tier": "api", "old": "", "disk": "ssd", fleet.LabelPool: "mine", fleet.LabelSize: "m7i.large"})

	for _, v := range Release(s.snapshot(), s.settings) {
		if v.Node.ID == n.ID && !maps.Equal(v.Spec.Labels, map[string]string{"disk": "ssd", fleet.LabelPool: "mine"}) {
			t.Errorf("release leaves %v", v.Spec.Labels)
		}
	}
}

func TestANewNodeInheritsChosenLabels(t *testing.T) {
	for source, arrange := range map[string]func(s *scene, old *subject){
		"a superseded node": func(*scene, *subject) {},
		"the history": func(s *scene, old *subject) {
			s.PreviousLabels = map[string]map[string]string{old.machine.ID: old.Labels}
			s.group.Instances = []fleet.Instance{old.machine}
			s.subjects = slices.DeleteFunc(s.subjects, func(n *subject) bool { return n == old })
		},
	} {
		s := newScene().tagged(map[string]string{"data.tag": "old"})
		s.settings.InheritLabels = []string{"data.*", "node*"}
		old := s.node().label("data.db", "true").label("scratch", "1").label(fleet.LabelPromote, "false").label(fleet.LabelDeclined, "x")
		s.PreviousLabels = map[string]map[string]string{}
		s.written(old)
		next := s.twin(old.down(time.Minute).label(fleet.LabelOp, "{"))
		s.group.Labels = nil
		arrange(s, old)
		expectLabels(t, "from "+source, s.written(next), map[string]string{"data.db": "true", fleet.LabelPromote: "false", "scratch": "", "data.tag": "", fleet.LabelOp: ""})
	}
}

func TestLabelsEvictOnlyFromANewNode(t *testing.T) {
	ruledOut := func(s *scene, n *subject) *subject {
		s.tagged(map[string]string{"tier": "web"}).runs(n, "node.labels.tier!=web")
		return n
	}
	joinedLately := func(n *subject) { n.Joined, n.Updated = ago(time.Minute), ago(time.Minute) }
	check(t, []row{
		{"an old node", "healthy hold constraints", func(s *scene) *subject { return ruledOut(s, s.node().adopted()) }},
		{"is still adopted", adopts, func(s *scene) *subject { return ruledOut(s, s.node()) }},
		{"a new node", "healthy label label", func(s *scene) *subject { return ruledOut(s, s.node().with(joinedLately).adopted()) }},
		{"but not a task that fails for another reason", "healthy hold constraints", func(s *scene) *subject {
			n := ruledOut(s, s.node().with(joinedLately).adopted())
			s.runs(n, "node.role==manager")
			return n
		}},
		{"tasks that were not read hold the write", "healthy hold constraints", func(s *scene) *subject {
			s.Workload.TasksOf = map[string]bool{}
			return s.tagged(nil).node().adopted()
		}},
		{"an adoption waits for the labels that it inherits", "healthy hold constraints", func(s *scene) *subject {
			n := s.node()
			s.settings.InheritLabels, s.PreviousLabels = []string{"db"}, map[string]map[string]string{n.machine.ID: {"db": "true"}}
			s.runs(n, "node.labels.db!=true")
			return n
		}},
		{"a record from a newer version changes nothing", untouched, func(s *scene) *subject {
			return s.tagged(nil).node().adopted().label(fleet.LabelWritten, `{"format":2}`)
		}},
		{"an unread history holds the adoption", "healthy hold constraints", func(s *scene) *subject {
			s.settings.InheritLabels = []string{"db"}
			return s.node()
		}},
		{"a label write is no return for the brake", removedAsFailed, func(s *scene) *subject {
			for _, n := range s.tagged(nil).subjects {
				s.written(n)
				n.Updated = now
			}
			return s.node().adopted().failed()
		}},
	})
}

func TestReleaseTakesLabelsOffANodeWithNoOwner(t *testing.T) {
	s := newScene()
	s.subjects = nil
	s.node().label(fleet.LabelForeign, "true")
	if verdicts := Release(s.snapshot(), s.settings); len(verdicts) != 1 || len(verdicts[0].Spec.Labels) > 0 {
		t.Errorf("%+v", verdicts)
	}
}

func TestADetachedMachineDoesNotSetTheLabelsOfOthers(t *testing.T) {
	s := newScene().tagged(nil)
	s.subjects[0].with(func(n *subject) { n.machine.Group, n.Updated = "", ago(2*day) })
	expectLabels(t, "beside it", s.written(s.subjects[1]), map[string]string{fleet.LabelPool: "agents"})
}

func TestALabelThatAnOperatorDeletedComesBack(t *testing.T) {
	s := newScene().tagged(nil)
	n := s.node()
	delete(s.written(n), fleet.LabelPool)
	expectLabels(t, "at the next pass", s.written(n), map[string]string{fleet.LabelPool: "agents"})
}
