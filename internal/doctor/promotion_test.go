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
