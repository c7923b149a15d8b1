package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodekeeper/nodekeeper/fleet"
	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const spotReclaim = "a spot reclaim"

// replacements is in the order of testing: a rebalance's text also holds the words of a scale-in,
// and a spot reclaim's those of a health check.
var replacements = []struct {
	cause   string
	phrases []string
}{
	{"a zone rebalance", []string{"to balance instances in zones"}},
	{"an instance refresh", []string{"instance refresh"}},
	{spotReclaim, []string{"interruption notice", "rebalance recommendation"}},
	{"a failed health check", []string{"status check", "health check", "health-check", "terminated or stopped"}},
}

func replacementIn(text string) string {
	text = strings.ToLower(text)
	for _, replacement := range replacements {
		for _, phrase := range replacement.phrases {
			if strings.Contains(text, phrase) {
				return replacement.cause
			}
		}
	}
	return ""
}

// causeRetry is how soon a group's activities are searched again for a cause that they did not have.
const causeRetry = time.Minute

// causes holds, by instance id, why it was replaced, or "" for a scale-in. An id that was sought in vain has nil.
type causes map[string]*string

// nameCauses says why each departed instance of a Down node left. It only names the class
// of a machine that is proven gone, so a failure here changes no more than which policy applies.
func (p *Provider) nameCauses(ctx context.Context, round *cloud.Round, s *survey, findings map[string]fleet.Finding) {
	departed := map[string][]string{} // instance ids, by group name
	for i := range s.nodes {
		finding := findings[s.nodes[i].ID]
		wanted := s.nodes[i].State == fleet.NodeDown && finding.Machine.ID != "" && finding.Machine.State.Departed()
		for _, group := range finding.Groups {
			if wanted && !s.wasReclaimed(finding.Machine.ID) {
				departed[nameOf(group)] = append(departed[nameOf(group)], finding.Machine.ID)
			}
		}
	}
	for name, ids := range departed {
		if s.byName[name].known {
			p.refreshCauses(ctx, round, name, ids)
		}
	}
	round.Wait(ctx)
	for nodeID, finding := range findings {
		if !finding.Machine.State.Departed() {
			continue
		}
		var cause *string
		if s.wasReclaimed(finding.Machine.ID) {
			cause = new(spotReclaim)
		}
		for _, group := range finding.Groups {
			known, _ := p.groups[nameOf(group)].causes.Last()
			cause = cmp.Or(cause, known[finding.Machine.ID])
		}
		if finding.CauseUnread = cause == nil; cause != nil && *cause != "" {
			finding.Replaced, finding.Evidence = true, finding.Evidence+", after "+*cause
		}
		findings[nodeID] = finding
	}
}

func (s *survey) wasReclaimed(id string) bool {
	return s.instances[id].StateReason == "Server.SpotInstanceTermination"
}

func (p *Provider) refreshCauses(ctx context.Context, round *cloud.Round, group string, ids []string) {
	source := &p.groups[group].causes
	known, _ := source.Last()
	if !slices.ContainsFunc(ids, func(id string) bool { return known[id] == nil }) {
		return
	}
	neverSought := slices.ContainsFunc(ids, func(id string) bool { _, sought := known[id]; return !sought })
	source.Refresh(ctx, round, neverSought || round.All, causeRetry, func(ctx context.Context, last causes) (causes, error) {
		found, sought := causes{}, map[string]bool{}
		for _, id := range ids {
			if found[id] = last[id]; last[id] == nil {
				sought[id] = true
			}
		}
		return found, p.api.Activities(ctx, group, func(activity Activity) bool {
			id := activity.Description[strings.LastIndex(activity.Description, " ")+1:]
			if sought[id] && strings.HasPrefix(activity.Description, "Terminating") {
				found[id] = new(replacementIn(activity.Cause))
				delete(sought, id)
			}
			return len(sought) > 0
		})
	})
}
