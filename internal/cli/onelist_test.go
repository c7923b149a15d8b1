package cli

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestStatusShowsTroubleWithBackups(t *testing.T) {
	s := newShell(t, 3)
	s.engine.Answer("containers/json", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("[]")) })
	t.Setenv("NODEKEEPER_BACKUP_STORE", t.TempDir())
	t.Setenv("NODEKEEPER_BACKUP_KEY_FILE", t.TempDir()+"/missing")
	if said := s.run(0, "status"); !strings.Contains(said, "backups: ") {
		t.Error(said)
	}
}

func TestStatusSeesNoTroubleInTasksWhoseMachinesCome(t *testing.T) {
	s := newShell(t, 3)
	s.run(0, "cleanup")
	t.Setenv("NODEKEEPER_SCALE_GROUPS", "workers=1:20")
	web := fleet.Service{Name: "web", Replicas: 4, Constraints: []string{"node.role==worker"}}
	web.Needs.Reserved = fleet.Resources{"memory": 5 << 30}
	s.Deploy(web)
	s.Advance(time.Minute)
	s.run(0, "cleanup")
	s.Advance(time.Minute)
	if said := s.run(0, "status"); !strings.Contains(said, "No trouble was found") || !strings.Contains(said, "on their way") {
		t.Error(said)
	}
}

func TestDoctorNamesALeaseThatNoCopyCanTake(t *testing.T) {
	s := newShell(t, 3)
	newer := fleet.Record{Name: "nodekeeper.lease.default", Data: []byte("x"), Labels: map[string]string{"nodekeeper.kind": "lease", "nodekeeper.format": "99"}}
	if _, err := s.Connect(s.Control).CreateRecord(t.Context(), newer); err != nil {
		t.Fatal(err)
	}
	if said := s.run(1, "doctor"); !strings.Contains(said, "format 99") {
		t.Error(said)
	}
}
