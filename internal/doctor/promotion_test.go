package doctor

import (
	"slices"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
)

func TestASetOfManagersMustUpgradeSlowly(t *testing.T) {
	three := slices.Repeat([]fleet.Instance{{State: fleet.Running}}, 3)
	for upgrades, want := range map[*fleet.Upgrades]bool{
		nil: false, {BatchPercent: 34, Pause: 10 * time.Minute}: false, {BatchPercent: 67, Pause: time.Hour}: true, {BatchPercent: 20, Pause: time.Minute}: true,
	} {
		if got := upgradesTooFast(&fleet.Group{Instances: three, Upgrades: upgrades}); got != want {
			t.Errorf("%+v: too fast is %v", upgrades, got)
		}
	}
}

func TestAdviceOnAzuresSettings(t *testing.T) {
	surging := func(s *scene) {
		s.Groups[0].Upgrades = &fleet.Upgrades{BatchPercent: 20, Pause: time.Hour, Surges: true}
	}
	withNoNotice := func(s *scene) { s.Groups[0].Provider, s.Groups[0].GivesNotice = "azure", false }
	expect(t, []checkCase{
		{"promotion", "warning | upgrades with MaxSurge | ", surging},
		{"promotion", "", func(s *scene) { surging(s); s.Groups[0].Upgrades.Surges = false }},
		{"promotion", "", func(s *scene) { surging(s); s.Groups[0].Instances = s.Groups[0].Instances[3:] }}, // it has only workers
		{"no-notice", "info | gives no notice | ", withNoNotice},
		{"no-notice", "", func(s *scene) { withNoNotice(s); s.Groups[0].Spot = true }},
	})
}
