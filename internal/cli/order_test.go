package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestOrdersSayWhatBecomesOfTheTasks(t *testing.T) {
	s := newShell(t, 2)
	s.TaskStart, s.TaskStop = 0, 0
	t.Setenv("NODEKEEPER_SCALE_GROUPS", "workers=1:5")
	t.Setenv("NODEKEEPER_SCALE_OUT_AFTER", "0s")
	s.run(0, "cleanup")
	ledger := s.Deploy(fleet.Service{
		Name: "ledger", Replicas: 2, WritesLocally: true, Constraints: []string{"node.role==worker"}, Needs: fleet.Needs{Reserved: fleet.Resources{"memory": 5 << 30}},
	})
	s.transcript.Reset()
	writes := s.engine.Count("^(POST|DELETE)")
	s.run(0, "retire ip-10-1-0-4 --cascade --dry-run")
	s.run(3, "retire ip-10-1-0-4 --yes")
	s.run(3, "retire ip-10-1-0-4 --replace")
	s.run(3, "maintain ip-10-1-0-4 --for 1h --yes")
	s.run(2, "maintain ip-10-1-0-4")
	s.run(1, "maintain ip-10-1-0-4 --done")
	s.run(3, "maintain control-0 --for 1h --force --yes")
	s.Scale(ledger, 4)
	s.run(0, "plan")
	if s.engine.Count("^(POST|DELETE)") > writes || s.cloud.Count("SetDesired") > 0 {
		t.Error("one of those wrote")
	}
	s.matchGolden()
}

func TestAVolumeThatAnImageDeclaresIsData(t *testing.T) {
	s := newShell(t, 2)
	s.TaskStart, s.TaskStop = 0, 0
	s.run(0, "cleanup")
	id := s.AddService("db", nil, s.nodes[0])
	for call, answer := range map[string]string{
		"^GET /services": `[{"ID": "` + id + `", "Spec": {"Name": "db", "Mode": {"Replicated": {"Replicas": 1}}, "TaskTemplate": {"ContainerSpec": {"Image": "postgres"}}}}]`,
		"^GET /images":   `{"Config": {"Volumes": {"/var/lib/postgresql/data": {}}}}`,
	} {
		s.engine.Answer(call, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(answer)) })
	}
	s.run(3, "retire "+s.nodes[0].ID+" --cascade --yes")
	s.mustHaveSaid("a volume that its image declares")
	if said := s.run(0, "maintain "+s.nodes[0].ID+" --for 1h --dry-run"); !strings.Contains(said, "Warning: on ip-10-1-0-4, db has a volume") {
		t.Error(said)
	}
}
