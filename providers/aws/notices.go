package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// How old the check of a group's hook may be: as a rule, and while one of its instances is leaving.
const hookLife, hookLifeInUse = 5 * time.Minute, time.Minute

// hookCheck is what is known of the configured hook in one group. AWS answers a wrong name as it does a hook that was completed.
type hookCheck struct {
	exists    bool // until it has been read, the settings are trusted
	timeout   time.Duration
	err       error
	checkedAt time.Time
}

// checkHooks reads the hooks that are due. With many groups, the service checks those that are not in use a few at a time.
func (l *listing) checkHooks(ctx context.Context, routine bool) {
	l.eachGroup(func(g *listedGroup) bool {
		g.hook = l.memory.hooks[g.Name]
		if g.hook.checkedAt.IsZero() {
			g.hook.exists = l.scope.Hook != ""
		}
		switch age := time.Since(g.hook.checkedAt); {
		case l.scope.Hook == "" || age < hookLifeInUse:
			return false
		case g.usesHook():
			return true
		default:
			return age >= hookLife && (!routine || l.memory.hookChecks.Allow())
		}
	}, func(g *listedGroup) { g.hook = l.checkHook(ctx, g.Name) })

	l.memory.hooks = map[string]hookCheck{}
	for _, g := range l.groups {
		if !g.missing {
			l.memory.hooks[g.Name] = g.hook
		}
	}
}

func (l *listing) checkHook(ctx context.Context, group string) hookCheck {
	hooks, err := l.api.TerminationHooks(ctx, group)
	check := hookCheck{exists: true, err: describe(err, "read the lifecycle hooks of %q", group), checkedAt: time.Now()}
	if err != nil {
		return check
	}
	if check.timeout, check.exists = hooks[l.scope.Hook]; !check.exists {
		check.err = fmt.Errorf("group %q has no termination hook named %q, so its instances get no time to drain", group, l.scope.Hook)
	}
	return check
}

func (g *listedGroup) usesHook() bool {
	return slices.ContainsFunc(g.allMembers(), func(m Member) bool { return terminating(m.Lifecycle) || waiting(m.Lifecycle) })
}

func (l *listing) spotMembers(g *listedGroup) (ids []string) {
	for _, member := range g.Members {
		if instance := l.instances[member.ID]; instance.Spot && instance.State == "running" {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// readSpot reads the spot requests of all groups together.
func (l *listing) readSpot(ctx context.Context) (statuses map[string]string, err error) {
	var ids []string
	for _, g := range l.groups {
		ids = append(ids, l.spotMembers(g)...)
	}
	if len(ids) > 0 {
		statuses, err = l.api.SpotStatuses(ctx, ids)
	}
	return statuses, describe(err, "spot instances are not drained before an interruption, since their requests cannot be read")
}

func (l *listing) isPolled(g *listedGroup) bool {
	return g.hook.exists || l.pollsSpot() && len(l.spotMembers(g)) > 0
}

// pollsSpot goes on after an error that may pass.
func (l *listing) pollsSpot() bool {
	return l.spot != nil || l.spotErr != nil && !cloud.IsDenied(l.spotErr)
}

// NoticesChanged polls the groups that have the hook in one call, and the spot requests in another.
func (l *listing) NoticesChanged(ctx context.Context) (bool, error) {
	var names []string
	var known []Group
	for _, g := range l.groups {
		if g.hook.exists {
			names = append(names, g.Name)
			known = append(known, g.Group)
		}
	}
	if len(names) > 0 {
		groups, err := l.api.GroupsNamed(ctx, names)
		if err != nil || !maps.Equal(lifecyclesOf(groups), lifecyclesOf(known)) {
			return true, err
		}
	}
	if !l.pollsSpot() {
		return false, nil
	}
	statuses, err := l.readSpot(ctx)
	return !maps.Equal(statuses, l.spot), err
}

// lifecyclesOf has every member, since one that goes to the warm pool shows only by leaving the list.
func lifecyclesOf(groups []Group) map[string]string {
	lifecycles := map[string]string{}
	for _, group := range groups {
		for _, member := range group.Members {
			lifecycles[member.ID] = member.Lifecycle
		}
	}
	return lifecycles
}
