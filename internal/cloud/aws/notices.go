package aws

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

// staysAfterHook names the states in which the termination hook fires, and the machine is not terminated.
var staysAfterHook = map[string]fleet.Notice{"ReplacingRootVolume:Wait": fleet.NoticeRootVolume, "Warmed:Pending:Wait": fleet.NoticeWarmPool}

func waiting(lifecycle string) bool {
	return strings.HasSuffix(lifecycle, "Terminating:Wait") || staysAfterHook[lifecycle] != ""
}

// interrupted reports whether a spot request's status is that of the two minutes' notice. The request may be closed already.
// A recommendation to rebalance has no status, and is no notice.
func interrupted(status string) bool {
	return strings.HasPrefix(status, "marked-for-") || strings.HasPrefix(status, "instance-terminated-")
}

// noticesChanged polls the groups that have the hook, all in one call, and compares the answer with the last whole reading.
func (p *Provider) noticesChanged(ctx context.Context, round *cloud.Round, s *survey) bool {
	var names []string
	var known []Group
	for _, l := range s.listings {
		if l.hooked {
			names, known = append(names, l.Name), append(known, l.Group)
		}
	}
	if len(names) == 0 || s.status.Err != nil {
		return false
	}
	if wait := round.Poll - round.Clock().Sub(s.status.Ended); wait > 0 {
		round.DueIn(min(wait, round.Poll))
		return false
	}
	p.poll.Refresh(ctx, round, false, round.Poll, func(ctx context.Context, _ map[string]string) (map[string]string, error) {
		groups, err := p.api.GroupsNamed(ctx, names)
		return lifecyclesOf(groups...), err
	})
	round.Wait(ctx)
	// After an error, the whole reading meets the same one, and reports it.
	polled, status := p.poll.Last()
	return status.Round > s.status.Round && (status.Err != nil || !maps.Equal(polled, lifecyclesOf(known...)))
}

// lifecyclesOf has every member, since one that goes to the warm pool shows only by leaving the list.
func lifecyclesOf(groups ...Group) map[string]string {
	lifecycles := map[string]string{}
	for _, group := range groups {
		for _, member := range group.Members {
			lifecycles[member.ID] = member.Lifecycle
		}
	}
	return lifecycles
}

func (l *listing) usesHook() bool {
	return slices.ContainsFunc(slices.Concat(l.Members, l.warm), func(m Member) bool { return terminating(m.Lifecycle) || waiting(m.Lifecycle) })
}

func (s *survey) spotMembers(l *listing) (ids []string) {
	for _, member := range l.Members {
		if instance := s.instances[member.ID]; instance.Spot && instance.State == "running" {
			ids = append(ids, member.ID)
		}
	}
	return ids
}

// refreshSpot polls the spot requests of all groups together. After an error, the last answer stands.
func (p *Provider) refreshSpot(ctx context.Context, round *cloud.Round, s *survey) {
	var ids []string
	for _, l := range s.listings {
		ids = append(ids, s.spotMembers(l)...)
	}
	if len(ids) == 0 || !round.Notices {
		return
	}
	maxAge := round.Audit
	for _, l := range s.listings {
		maxAge = min(maxAge, round.MaxAgeOf(s.id(l)))
	}
	if round.Poll > 0 {
		maxAge = min(maxAge, round.Poll)
	}
	p.spot.Refresh(ctx, round, round.All, maxAge, func(ctx context.Context, last map[string]string) (map[string]string, error) {
		statuses, err := p.api.SpotStatuses(ctx, ids)
		if err != nil {
			return last, describe(err, "spot instances are not drained before an interruption, since their requests cannot be read")
		}
		return statuses, nil
	})
}

// warnOfUnreadSpot warns once, on the first group that has spot instances.
func (s *survey) warnOfUnreadSpot(groups []fleet.Group) {
	at := slices.IndexFunc(s.listings, func(l *listing) bool { return len(s.spotMembers(l)) > 0 })
	if at >= 0 && s.spotErr != nil {
		groups[at].Warning = strings.TrimPrefix(groups[at].Warning+"; "+s.spotErr.Error(), "; ")
	}
}
