package policy

import (
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func (s *scene) restored(since time.Duration) *scene {
	s.Recovery = fleet.Recovery{Restored: ago(since), HeldUntil: ago(since - time.Hour)}
	return s
}

// rejoined gives the node as which a machine has joined again a moment ago.
func (s *scene) rejoined(old *subject) *subject {
	next := s.twin(old)
	next.Joined = ago(time.Second)
	return next
}

func TestAfterARestore(t *testing.T) {
	check(t, []row{
		{"a failed node is held", "failed hold restore", func(s *scene) *subject { return s.restored(time.Minute).node().adopted().failed() }},
		{"and is not repaired", "failed hold restore", func(s *scene) *subject { return s.restored(time.Minute).repairs().node().adopted().failed() }},
		{"for an hour", removedAsFailed, func(s *scene) *subject { return s.restored(time.Hour).node().adopted().failed() }},
		{"a dead one goes", removedAsScaledIn, func(s *scene) *subject { return s.restored(time.Minute).node().dead() }},
		{"an old node waits for its successor's adoption", "superseded hold restore", func(s *scene) *subject {
			old := s.restored(time.Minute).node().adopted().failed()
			s.rejoined(old)
			return old
		}},
		{"and then goes", "superseded remove remove", func(s *scene) *subject {
			old := s.restored(time.Minute).node().adopted().failed()
			s.rejoined(old).Spec = old.Spec
			return old
		}},
	})
}

func TestAMachineThatRejoinsAfterARestoreGetsItsLabelsAndAvailabilityBack(t *testing.T) {
	for name, c := range map[string]struct {
		arrange  func(s *scene, old *subject)
		inherits bool
	}{
		"after a restore":           {func(s *scene, _ *subject) { s.restored(time.Minute) }, true},
		"with no restore":           {func(*scene, *subject) {}, false},
		"the old node is newer":     {func(s *scene, _ *subject) { s.restored(2 * day) }, false},
		"it is the restored node's": {func(s *scene, old *subject) { s.restored(time.Minute); old.label(fleet.LabelRestored, "true") }, false},
	} {
		s := newScene()
		old := s.node().adopted().failed().label("rack", "r7")
		old.Availability = fleet.Paused
		c.arrange(s, old)
		v := s.decide(s.rejoined(old))
		if v.Step != StepAdopt {
			t.Fatalf("%s: %s", name, v.Reason)
		}
		if (v.Spec.Labels["rack"] == "r7") != c.inherits || (v.Spec.Availability == fleet.Paused) != c.inherits {
			t.Errorf("%s: it gets %+v", name, v.Spec)
		}
	}
}
