package aws

import (
	"context"
	"strings"
	"time"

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

const (
	// causeRetry is how soon a group's activities are searched again for a cause that they did not have.
	causeRetry = time.Minute
	// causeTime is all that a reading waits for the causes, which only choose between two policies.
	causeTime = 10 * time.Second
)

// soughtCause is what a search for an instance's cause found.
type soughtCause struct {
	fleet.Cause
	soughtAt time.Time
}

// nameCauses says why each departed instance left, as far as its group's activities can be read.
func (l *listing) nameCauses(ctx context.Context, sought []fleet.Sought, answers map[string]fleet.Instance) {
	ctx, cancel := context.WithTimeout(ctx, causeTime)
	defer cancel()
	causes, unknown := map[string]soughtCause{}, map[string]map[string]bool{} // the latter by group name
	for _, one := range sought {
		group := l.group(nameOf(one.Group))
		lacksCause := answers[one.ID].State.Departed() && !answers[one.ID].Cause.Known
		if !lacksCause || group == nil || group.missing {
			continue
		}
		last := l.memory.causes[one.ID]
		if last.Known || time.Since(last.soughtAt) < causeRetry {
			causes[one.ID] = last
			continue
		}
		if unknown[group.Name] == nil {
			unknown[group.Name] = map[string]bool{}
		}
		unknown[group.Name][one.ID] = true
		causes[one.ID] = soughtCause{soughtAt: time.Now()}
	}
	for group, ids := range unknown {
		_ = l.api.Activities(ctx, group, func(activity Activity) bool { // after an error, the cause stays unknown
			id := activity.Description[strings.LastIndex(activity.Description, " ")+1:]
			if ids[id] && strings.HasPrefix(activity.Description, "Terminating") {
				causes[id] = soughtCause{Cause: fleet.Cause{Known: true, Replacement: replacementIn(activity.Cause)}}
				delete(ids, id)
			}
			return len(ids) > 0
		})
	}
	l.memory.causes = causes
	for id, cause := range causes {
		answer := answers[id]
		answer.Cause = cause.Cause
		answers[id] = answer
	}
}
