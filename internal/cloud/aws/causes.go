package aws

import (
	"context"
	"strings"

	"github.com/nodekeeper/nodekeeper/fleet"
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

// nameCauses says why each departed instance of a Down node left. It only names the class
// of a machine that is proven gone, so a failure here changes no more than that name.
func (s *survey) nameCauses(ctx context.Context, findings map[string]fleet.Finding) {
	p := s.provider
	remembered := p.causes
	p.causes = map[string]string{}
	unexplained := map[string]map[string]bool{} // instance ids, by group id
	for i := range s.nodes {
		finding := findings[s.nodes[i].ID]
		id := finding.Machine.ID
		if s.nodes[i].State != fleet.NodeDown || id == "" || !finding.Machine.State.Departed() {
			continue
		}
		if cause, known := remembered[id]; known {
			p.causes[id] = cause
			continue
		}
		if s.instances[id].StateReason == "Server.SpotInstanceTermination" {
			p.causes[id] = spotReclaim
			continue
		}
		for _, group := range finding.Groups {
			if unexplained[group] == nil {
				unexplained[group] = map[string]bool{}
			}
			unexplained[group][id] = true
		}
	}
	for _, l := range s.listings {
		if ids := unexplained[s.id(l)]; l.known && len(ids) > 0 {
			s.readCauses(ctx, l, ids)
		}
	}
	for nodeID, finding := range findings {
		cause, known := p.causes[finding.Machine.ID]
		if finding.CauseUnread = finding.Machine.State.Departed() && !known; cause != "" {
			finding.Replaced = true
			finding.Evidence += ", after " + cause
		}
		findings[nodeID] = finding
	}
}

func (s *survey) readCauses(ctx context.Context, l *listing, ids map[string]bool) {
	p := s.provider
	_ = p.backoff.Do(s.id(l)+":activities", func() error { // without a cause, the more cautious policy applies
		return p.api.Activities(ctx, l.Name, func(activity Activity) bool {
			id := activity.Description[strings.LastIndex(activity.Description, " ")+1:]
			if ids[id] && strings.HasPrefix(activity.Description, "Terminating") {
				p.causes[id] = replacementIn(activity.Cause)
				delete(ids, id)
			}
			return len(ids) > 0
		})
	})
}
