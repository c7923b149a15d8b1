package providers

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/sim"
)

func (c *served) resizer() (cloud.Resizer, *fleet.Group) {
	return c.provider.(cloud.Resizer), &fleet.Group{ID: strings.ToLower(c.Groups[0].SetID()), Name: "agents", Desired: len(c.nodes)}
}

func TestResizeNeverUndoesAnotherWriter(t *testing.T) {
	inEachCloud(t, func(c *served) {
		resizer, group := c.resizer()
		if err := resizer.Resize(t.Context(), group, 5, 8); err != nil {
			c.t.Fatal(err)
		}
		if err := resizer.Resize(t.Context(), group, 5, 6); !errors.Is(err, fleet.ErrConflict) || !slices.Equal(c.Groups[0].Resizes, []int{8}) {
			c.t.Errorf("%v, and the sizes %v", err, c.Groups[0].Resizes)
		}
	})
}

func TestGroupThatTheCloudScalesIsBarred(t *testing.T) {
	inEachCloud(t, func(c *served) {
		resizer, group := c.resizer()
		for _, autoscaled := range []bool{false, true} {
			c.Do(func() { c.Groups[0].Autoscaled = autoscaled })
			if sizing, err := resizer.Sizing(t.Context(), group, 0); err != nil || strings.Contains(sizing.Bar, "on-cpu") != autoscaled {
				c.t.Errorf("autoscaled %v: %+v, %v", autoscaled, sizing, err)
			}
		}
	})
}

// Azure refuses the call. AWS takes it, and then fails the launch.
func TestQuotaShows(t *testing.T) {
	inEachCloud(t, func(c *served) {
		resizer, group := c.resizer()
		c.Do(func() { c.Groups[0].Quota = 5 })
		err := resizer.Resize(t.Context(), group, 5, 6)
		sizing, _ := resizer.Sizing(t.Context(), group, time.Minute)
		if onAWS := c.Groups[0].Kind == sim.AutoScaling; errors.Is(err, fleet.ErrRefused) == onAWS || (sizing.LaunchFailure == sim.NoQuota) != onAWS {
			c.t.Errorf("%v, and %+v", err, sizing)
		}
	})
}
