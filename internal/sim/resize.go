package sim

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/nodekeeper/nodekeeper/providers/aws"
	"github.com/nodekeeper/nodekeeper/providers/azure"
)

// NoQuota is both clouds' words for a group that may have no more machines.
const NoQuota = "the request would exceed the approved quota of cores"

const usualMaximum = 1000

// Fill launches the machines that a group has been asked for, and gives them. They have yet to join.
func (w *World) Fill(g *Group) (launched []*Machine) {
	var numbers []int
	w.Do(func() {
		for ; g.Owed > 0 && (g.Quota == 0 || w.wanted(g)-g.Owed+len(numbers) < g.Quota); g.Owed-- {
			const afterPopulated = 100
			numbers = append(numbers, afterPopulated+g.filled)
			g.filled++
		}
	})
	for _, number := range numbers {
		launched = append(launched, w.Launch(g, number))
	}
	return launched
}

// resize is nodekeeper's write. Lowering a size is a fault of nodekeeper's, since the cloud would pick who goes.
func (l *Link) resize(g *Group, size int) error {
	w := l.world
	if size <= w.wanted(g) || size > cmp.Or(g.Maximum, usualMaximum) {
		return invalid("the size " + strconv.Itoa(size) + " is no increase, or is above the maximum")
	}
	l.announce(Write{Call: "Resize"})
	g.Owed += size - w.wanted(g)
	g.Resizes = append(g.Resizes, size)
	return nil
}

func (a awsAPI) Scalers(ctx context.Context, group string) (scalers []string, err error) {
	err = a.onGroup(ctx, "Scalers", group, func(_ *World, g *Group) error {
		if g.Autoscaled {
			scalers = []string{"the policy on-cpu"}
		}
		return nil
	})
	return scalers, err
}

// SetDesired succeeds over the quota too. The launches then fail.
func (a awsAPI) SetDesired(ctx context.Context, group string, size int) error {
	return a.link.call(Call{Name: "Resize", Cloud: true, Context: ctx, Write: true, About: group}, func(w *World) error {
		at := slices.IndexFunc(w.Groups, func(g *Group) bool { return g.Kind == AutoScaling && !g.Deleted && g.Name == group })
		if at < 0 {
			return invalid("Group " + group + " not found")
		}
		g := w.Groups[at]
		err := a.link.resize(g, size)
		if err == nil && g.Quota > 0 && size > g.Quota {
			g.activities = append(g.activities, aws.Activity{Description: "Launching a new EC2 instance", Started: w.now(), Failure: NoQuota})
		}
		return err
	})
}

func (a azureAPI) AutoscaleSettings(ctx context.Context, resourceGroupID string) (settings []azure.AutoscaleSetting, err error) {
	err = a.call(ctx, "Scalers", resourceGroupID, false, func(w *World) error {
		for _, g := range w.Groups {
			if g.Kind != AutoScaling {
				settings = append(settings, azure.AutoscaleSetting{Name: "on-cpu", Target: g.SetID(), Enabled: g.Autoscaled})
			}
		}
		return nil
	})
	return settings, err
}

// SetCapacity refuses the whole request if it is over the quota.
func (a azureAPI) SetCapacity(ctx context.Context, set azure.Set, capacity int) error {
	return a.call(ctx, "Resize", set.ID, true, func(w *World) error {
		g, err := w.scaleSet(set.ID, "ResourceNotFound")
		switch {
		case err != nil:
			return err
		case set.ETag != w.etag(g):
			return Refusal(http.StatusPreconditionFailed, "PreconditionFailed")
		case g.Quota > 0 && capacity > g.Quota:
			refusal := Refusal(http.StatusConflict, "OperationNotAllowed")
			refusal.Message = NoQuota
			return refusal
		default:
			return a.link.resize(g, capacity)
		}
	})
}

func (w *World) etag(g *Group) string { return strconv.Quote(strconv.Itoa(w.wanted(g))) }
