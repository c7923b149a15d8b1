package doctor

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

// maintain gives a node a maintenance that has so long left.
func (s *scene) maintain(node *fleet.Node, left time.Duration) {
	op := fleet.Operation{
		Kind: fleet.OpMaintain, Phase: fleet.PhaseDrained, Owner: s.Settings.Owner, Node: node.ID, Instance: node.ID,
		Started: now.Add(-2 * time.Hour), Deadline: now.Add(left), Before: fleet.Active,
	}
	node.Spec = node.WithLabels(map[string]string{fleet.LabelOp: op.Label()})
	node.Availability = fleet.Drained
}

func newSceneOfFiveManagers() *scene {
	s := newScene(7)
	for i := range 5 {
		s.nodes[i].Role, s.nodes[i].Raft = fleet.Manager, fleet.RaftReachable
	}
	s.Settings.ManagerGroups, s.Settings.ManagerCount = []string{"agents"}, 5
	return s
}

func TestANodeInMaintenanceIsNoTroubleUntilItsTimeIsUp(t *testing.T) {
	const manager, worker = 4, 5
	for name, c := range map[string]struct {
		node    int
		arrange func(s *scene, node *fleet.Node)
	}{
		"a manager is Down":               {manager, func(s *scene, node *fleet.Node) { s.down(node, fleet.Running) }},
		"a manager's machine is stopped":  {manager, func(s *scene, node *fleet.Node) { s.down(node, fleet.Stopped) }},
		"a manager is Unreachable":        {manager, func(_ *scene, node *fleet.Node) { node.Raft = fleet.RaftUnreachable }},
		"a manager is Down and Reachable": {manager, func(_ *scene, node *fleet.Node) { node.State = fleet.NodeDown }},
		"a worker is Down":                {worker, func(s *scene, node *fleet.Node) { s.down(node, fleet.Stopped) }},
		"a worker is Unknown":             {worker, func(_ *scene, node *fleet.Node) { node.State = fleet.NodeUnknown }},
		"a rotation waits for it": {worker, func(s *scene, node *fleet.Node) {
			s.down(node, fleet.Stopped)
			s.Rotation = &fleet.Rotation{Since: now.Add(-time.Hour), Awaited: []string{node.ID}}
		}},
		"a container is attached there": {worker, func(s *scene, node *fleet.Node) {
			s.down(node, fleet.Stopped)
			s.run(1)
			s.attach()
			s.Workload.Tasks[0].NodeID = node.ID
		}},
	} {
		for left, wantsTrouble := range map[time.Duration]bool{time.Hour: false, -time.Hour: true} {
			s := newSceneOfFiveManagers()
			s.maintain(&s.nodes[c.node], left)
			c.arrange(s, &s.nodes[c.node])
			if trouble := s.examine().Trouble(); (len(trouble) > 0) != wantsTrouble {
				t.Errorf("%s, with %s left: got %+v", name, left, trouble)
			}
			if c.node == manager && s.nodes[manager].Raft != fleet.RaftReachable {
				if atRisk := fleet.CountManagers(s.nodes, now).AtRisk(5); atRisk != wantsTrouble {
					t.Errorf("%s, with %s left: at risk is %v", name, left, atRisk)
				}
			}
		}
	}
}

func TestMaintenanceHidesNoRiskToTheQuorum(t *testing.T) {
	away := func(s *scene) {
		s.maintain(&s.nodes[2], time.Hour)
		s.down(&s.nodes[2], fleet.Stopped)
	}
	expect(t, []checkCase{
		{"quorum", "error | can lose 0 more and keep its quorum. In maintenance, and not voting: n2 | nodekeeper explain n2", away},
		{"manager", "", away},
		{"quorum", "error | not voting: n2. Unreachable, and still counted: n3. | nodekeeper explain n3", func(s *scene) {
			*s = *newSceneOfFiveManagers()
			away(s)
			s.down(&s.nodes[3], fleet.Stopped)
		}},
	})
}
